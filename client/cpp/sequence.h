#ifndef OPSERVE_CLIENT_CPP_SEQUENCE_H_
#define OPSERVE_CLIENT_CPP_SEQUENCE_H_

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "client/cpp/client.h"

namespace opserve::client {

// A model's state on the server, from one call to the next. It stays on the replica that opened it,
// and is closed when this object ends. One thread at a time may use it.
class Sequence {
 public:
  // `state` gives, for each input that is state, the output of the call before that feeds it.
  // `initial` has their first values, and any inputs that never change.
  static absl::StatusOr<Sequence> Open(const Client& client, const std::string& model,
                                       const std::map<std::string, std::string>& state,
                                       const std::vector<v1::Tensor>& initial,
                                       const v1::RunOptions& options = {});

  Sequence(Sequence&&) noexcept;
  Sequence& operator=(Sequence&&) noexcept;
  ~Sequence();

  // Runs one step. Without `fetch`, returns the outputs that feed no input. A step that fails
  // leaves the state as it was. If its answer was lost, as after a timeout, call again with the
  // same arguments: the server applies the step only once.
  absl::StatusOr<v1::RunResponse> Run(const std::vector<v1::Tensor>& feeds,
                                      const std::vector<std::string>& fetch = {});

 private:
  struct State;

  explicit Sequence(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace opserve::client

#endif  // OPSERVE_CLIENT_CPP_SEQUENCE_H_
