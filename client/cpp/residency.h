#ifndef OPSERVE_CLIENT_CPP_RESIDENCY_H_
#define OPSERVE_CLIENT_CPP_RESIDENCY_H_

#include <condition_variable>
#include <future>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <stop_token>
#include <string>
#include <vector>

#include "client/cpp/router.h"
#include "client/cpp/upload.h"

namespace opserve::client {

// Keeps the models that a client has loaded resident on every replica. Thread-safe.
class Residency {
 public:
  using Send = absl::FunctionRef<absl::Status(Call&)>;

  explicit Residency(std::shared_ptr<Connection> connection);
  ~Residency() { stop_.request_stop(); }

  // Loads a model on every replica that answers.
  absl::StatusOr<v1::ModelInfo> Load(const Router& router, Upload upload,
                                     const LoadOptions& options);
  absl::Status Unload(const Router& router, const std::string& reference);

  // What a request must carry to reach this client's load of the model. Empty unless that is the
  // handle of a load without a name.
  std::string HolderOf(const std::string& model);

  // One call to any replica that has the model, and to every one that has it or can be given it.
  absl::Status OnAny(const Router& router, const std::string& model, Send send);
  absl::Status OnEach(const Router& router, const std::string& model, Send send);

 private:
  struct Repair {
    Clock::time_point ended = Clock::time_point::max();
    absl::Status status;
  };

  // A model that has been loaded, and not yet unloaded.
  struct Source {
    const std::string& reference() const { return name.empty() ? handle : name; }

    // These do not change once it is in `sources_`.
    std::string name;
    std::string handle;
    Router::Timeout timeout;
    std::set<std::string> replaced;  // The handles that had the name before.
    // These need an Exclusive on the reference.
    std::optional<Upload> upload;
    int loads = 1;
    std::map<std::string, int> claims;  // Our loads in each server process, by its instance id.
    // These need `mutex_`, and go by a replica's id.
    std::set<uint64_t> placed;  // Where the name has meant this model.
    std::map<uint64_t, Repair> repairs;
  };

  struct Listing {
    std::string HandleOf(const std::string& reference) const;  // Empty if there is none.

    std::string instance;
    std::map<std::string, std::string> handles;  // By name, or by handle for a model without one.
    bool expired = false;  // The server has undone the load that was asked about, for being idle.
  };

  // A lock on one name or handle.
  class Exclusive {
   public:
    Exclusive(Residency& owner, std::string reference);
    Exclusive(const Exclusive&) = delete;
    Exclusive& operator=(const Exclusive&) = delete;
    ~Exclusive();

   private:
    Residency& owner_;
    std::string reference_;
  };

  static bool WasOverruled(const Source& source, const std::vector<Listing>& listings);

  std::shared_ptr<Source> Find(const std::string& reference);
  void Forget(const std::string& reference);
  Router Errands() const;
  absl::StatusOr<Listing> List(Call call, const std::string& handle = "") const;
  std::vector<Listing> Survey() const;
  Outcome Attempt(const std::string& model, Send send, Clock::time_point began, Call& call);

  // The repair that is under way or recent, or else a new one. It runs in the background, so that
  // calls go on elsewhere and no short deadline cuts it off. Needs `mutex_`.
  Repair EnsureRepair(const std::shared_ptr<Source>& source,
                      const std::shared_ptr<Replica>& replica, Clock::time_point call_began);
  absl::Status Restore(Source& source, const std::shared_ptr<Replica>& replica);
  absl::Status UploadAgain(Source& source, const std::shared_ptr<Replica>& replica);

  const std::shared_ptr<Connection> connection_;
  const std::string holder_;  // See LoadHeader in opserve.proto.
  std::stop_source stop_;
  std::mutex mutex_;
  std::condition_variable released_;
  std::set<std::string> changing_;
  std::map<std::string, std::shared_ptr<Source>> sources_;
  std::vector<std::future<void>> repairs_;  // Last, since its destructor waits for them.
};

}  // namespace opserve::client

#endif  // OPSERVE_CLIENT_CPP_RESIDENCY_H_
