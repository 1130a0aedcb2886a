#include "client/cpp/client.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <thread>
#include <utility>

#include "absl/status/status_macros.h"
#include "client/cpp/sequence.h"
#include "client/cpp/tuning_client.h"
#include "tests/unit/support.h"

namespace opserve::client {
namespace {

bool Eventually(const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(60);
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return true;
}

// A real server, on a Unix socket.
class ServerProcess {
 public:
  ServerProcess() { Start(); }
  explicit ServerProcess(std::vector<std::string> flags) : flags_(std::move(flags)) { Start(); }
  ServerProcess(const ServerProcess&) = delete;
  ServerProcess& operator=(const ServerProcess&) = delete;
  ~ServerProcess() { Stop(SIGTERM); }

  std::string address() const { return "unix:" + (folder_.path() / "socket").string(); }
  Client client() const { return Client(address()); }
  int ModelCount() const { return client().ListModels().value().models_size(); }

  void Start() {
    std::vector<std::string> words = {BuildFolder() / "bin/opserve-server",
                                      "--listen",
                                      address(),
                                      "--metrics-listen=off",
                                      "--tuning=blocking",
                                      "--threads=1",
                                      "--log-level=warn",
                                      "--cache-dir",
                                      folder_.path()};
    words.insert(words.end(), flags_.begin(), flags_.end());
    std::vector<char*> argv(words.size() + 1);
    std::ranges::transform(words, argv.begin(), [](std::string& word) { return word.data(); });
    ASSERT_EQ(posix_spawn(&process_, argv[0], nullptr, nullptr, argv.data(), environ), 0);
    ASSERT_TRUE(Eventually([&] { return client().Health()[0].status.ok(); }));
  }

  void Stop(int signal) {
    if (process_ <= 0) return;
    kill(process_, signal);
    int status = -1;
    waitpid(std::exchange(process_, 0), &status, 0);
    EXPECT_EQ(status, signal == SIGTERM ? 0 : signal);
  }

  void Restart(int signal = SIGKILL) {
    Stop(signal);
    Start();
  }

 private:
  std::vector<std::string> flags_;
  TemporaryFolder folder_;
  pid_t process_ = 0;
};

class ClientTest : public ::testing::Test {
 protected:
  ServerProcess server_;
  Client client_{server_.address()};
};

class ReplicasTest : public ::testing::Test {
 protected:
  Client Connect() const {
    return Client(servers_[0].address() + "," + servers_[1].address() + "," +
                  servers_[2].address());
  }

  std::array<ServerProcess, 3> servers_;
  Client client_ = Connect();
};

v1::Graph StridedConv() {
  v1::Graph graph;
  *graph.add_ops() = Op("conv2d")
                         .Input("Input", {"x"})
                         .Input("Filter", {"w"})
                         .Output("Output", {"y"})
                         .Attr("strides", {1, 2})
                         .Attr("groups", 1)
                         .Attr("data_format", "NCHW")
                         .desc();
  *graph.add_constants() = MakeTensor<float>("w", {1, 1, 1, 2}, {1, 10});
  return graph;
}

std::vector<v1::Tensor> Feeds() { return {MakeTensor<float>("x", {1, 1, 1, 4}, {1, 2, 3, 4})}; }

TEST_F(ClientTest, RunsAGraph) {
  const v1::RunResponse response = client_.Run(StridedConv(), Feeds()).value();
  EXPECT_THAT(ValuesOf<float>(response.outputs(0)), IsOkAndHolds(ElementsAre(21, 43)));
  EXPECT_THAT(ValuesOf<int32_t>(response.outputs(0)), StatusIs(StatusCode::kInvalidArgument));
  EXPECT_EQ(response.report().cache().misses(), 1);
}

TEST_F(ClientTest, LoadsTunesRunsAndUnloads) {
  ASSERT_THAT(client_.Load(StridedConv(), {.name = "conv"}), IsOk());
  EXPECT_TRUE(client_.Tune("conv", Feeds()).value().tuned());
  const v1::RunResponse response = client_.Run("conv", Feeds()).value();
  EXPECT_THAT(ValuesOf<float>(response.outputs(0)), IsOkAndHolds(ElementsAre(21, 43)));
  EXPECT_EQ(response.report().cache().hit_rate(), 1);
  EXPECT_EQ(client_.GetCacheStats().value().families().at("conv_forward").size(), 1);
  EXPECT_THAT(client_.Unload("conv"), IsOk());
  EXPECT_THAT(client_.Run("conv", Feeds()), StatusIs(StatusCode::kNotFound));
}

TEST_F(ClientTest, KeepsStateInASequence) {
  v1::Graph graph;
  *graph.add_ops() =
      Op("elementwise_add").Input("X", {"total"}).Input("Y", {"x"}).Output("Out", {"next"}).desc();
  ASSERT_THAT(client_.Load(graph, {.name = "sum"}), IsOk());
  Sequence sequence =
      Sequence::Open(client_, "sum", {{"total", "next"}}, {MakeTensor<float>("total", {1}, {1})})
          .value();
  const std::vector<v1::Tensor> two = {MakeTensor<float>("x", {1}, {2})};
  EXPECT_EQ(sequence.Run(two).value().outputs_size(), 0);
  EXPECT_THAT(sequence.Run({}), StatusIs(StatusCode::kInvalidArgument));
  EXPECT_THAT(ValuesOf<float>(sequence.Run(two, {"next"}).value().outputs(0)),
              IsOkAndHolds(ElementsAre(5)));
  server_.Restart();
  EXPECT_TRUE(Eventually([&] { return absl::IsFailedPrecondition(sequence.Run(two).status()); }));
}

TEST_F(ClientTest, BansAndPinsTactics) {
  const TuningClient tuning(client_);
  const v1::TacticRule ban = tuning.Ban("*", "none is trusted").value();
  EXPECT_EQ(tuning.Pin("simd/*", "ours").value().action(), "pin");
  EXPECT_THAT(client_.Run(StridedConv(), Feeds()), StatusIs(StatusCode::kFailedPrecondition));
  EXPECT_THAT(tuning.RemoveRule(ban.id()), IsOk());
  EXPECT_THAT(client_.Run(StridedConv(), Feeds()), IsOk());
  EXPECT_EQ(tuning.ListRules().value().rules_size(), 1);
}

TEST_F(ClientTest, SendsNothingPastItsDeadline) {
  const Client late = client_.WithTimeout(std::chrono::seconds(0));
  for (int i = 0; i < 500; ++i) {  // gRPC's timer would lose only some of its races.
    ASSERT_THAT(late.ListOps("relu"), StatusIs(StatusCode::kDeadlineExceeded));
  }
  EXPECT_EQ(client_.ListOps("relu").value().ops(0).name(), "relu");
}

// Gives x times `factor`.
v1::Graph Times(float factor) {
  v1::Graph graph;
  *graph.add_ops() =
      Op("matmul_v2").Input("X", {"x"}).Input("Y", {"w"}).Output("Out", {"y"}).desc();
  *graph.add_constants() = MakeTensor<float>("w", {1, 1}, {factor});
  return graph;
}

template <typename Target>
absl::StatusOr<float> Apply(const Client& client, const Target& target, float x) {
  ABSL_ASSIGN_OR_RETURN(const auto response,
                        client.Run(target, {MakeTensor<float>("x", {1, 1}, {x})}));
  return ValuesOf<float>(response.outputs(0)).value().at(0);
}

TEST_F(ClientTest, LoadsWithBatching) {
  LoadOptions options{.name = "twice"};
  options.batching.set_max_batch_size(4);
  EXPECT_EQ(client_.Load(Times(2), options).value().batching().max_batch_size(), 4);
  EXPECT_EQ(
      client_.Run("twice", {MakeTensor<float>("x", {2, 1}, {1, 2})}).value().report().batch_size(),
      2);
}

TEST_F(ClientTest, LoadsAgainOnlyWhatARestartHasLost) {
  const Client client(server_.address(), {.retry_time = std::chrono::seconds(60)});
  ASSERT_THAT(client.Load(Times(2), {.name = "kept"}), IsOk());
  ASSERT_THAT(client.Load(Times(3), {.name = "unloaded"}), IsOk());
  ASSERT_THAT(client.Load(Times(4), {.name = "once", .reload = false}), IsOk());
  ASSERT_THAT(server_.client().Unload("unloaded"), IsOk());
  EXPECT_THAT(Apply(client, "unloaded", 1), StatusIs(StatusCode::kNotFound));
  server_.Restart();
  EXPECT_THAT(Apply(client, "kept", 1), IsOkAndHolds(2));
  EXPECT_THAT(Apply(client, "unloaded", 1), StatusIs(StatusCode::kNotFound));
  EXPECT_THAT(Apply(client, "once", 1), StatusIs(StatusCode::kNotFound, HasSubstr("reload")));
  EXPECT_EQ(server_.ModelCount(), 1);
}

TEST_F(ClientTest, UnloadLeavesAnotherClientsLoad) {
  const Client client(server_.address(), {.retry_time = std::chrono::seconds(60)});
  const std::string handle = client.Load(Times(2)).value().handle();
  server_.Restart();
  ASSERT_THAT(server_.client().Load(Times(2)), IsOk());
  EXPECT_THAT(client.Unload(handle), IsOk());
  EXPECT_EQ(server_.ModelCount(), 1);
}

TEST(IdleModelTest, IsLoadedAgainByTheUserWhoHoldsIt) {
  const TemporaryFolder folder;
  const std::string user(32, 'u');
  const std::string admin(32, 'a');
  const std::string tokens = folder.Write("tokens", "user " + user + "\nadmin " + admin);
  const ServerProcess server({"--token-file=" + tokens, "--idle-model-seconds=1"});
  const Client client(server.address(), {.token = user});
  const Client overseer(server.address(), {.token = admin});
  const std::string handle = client.Load(Times(2)).value().handle();
  EXPECT_EQ(client.ListModels().value().models_size(), 0);
  ASSERT_TRUE(Eventually([&] { return overseer.ListModels().value().models_size() == 0; }));
  EXPECT_THAT(Apply(client, handle, 1), IsOkAndHolds(2));
  ASSERT_THAT(overseer.Unload(handle), IsOk());
  EXPECT_THAT(Apply(client, handle, 1), StatusIs(StatusCode::kNotFound));
}

TEST(ClientAccessTest, ReadsItsTokenFileAgainWhenTheTokenIsRefused) {
  const TemporaryFolder folder;
  const std::string token(32, 'a');
  const ServerProcess server({"--token-file=" + folder.Write("tokens", "user " + token).string()});
  const Client client(server.address(), {.token_file = folder.Write("token", "an-expired-one")});
  EXPECT_THAT(client.ListDevices(), StatusIs(StatusCode::kUnauthenticated));
  folder.Write("token", token + "\n");
  const std::string handle = client.Load(Times(2)).value().handle();
  EXPECT_THAT(Apply(client, handle, 1), IsOkAndHolds(2));
}

TEST_F(ReplicasTest, NoRequestIsLostWhileEachIsRestartedInTurn) {
  ASSERT_THAT(client_.Load(Times(2), {.name = "twice"}), IsOk());
  const std::string handle = client_.Load(Times(3)).value().handle();
  std::atomic<int> answers = 0;
  {
    std::vector<std::jthread> callers;
    const auto keep_calling = [&](const auto& target, float factor) {
      callers.emplace_back([&, target, factor](const std::stop_token& stop) {
        while (!stop.stop_requested()) {
          const float x = answers++ % 100000;
          ASSERT_THAT(Apply(client_, target, x), IsOkAndHolds(factor * x));
        }
      });
    };
    keep_calling("twice", 2);
    keep_calling(handle, 3);
    keep_calling(Times(5), 5);
    for (const int signal : {SIGTERM, SIGKILL}) {
      for (ServerProcess& server : servers_) {
        server.Restart(signal);
        ASSERT_TRUE(Eventually([&] {
          return HasFailure() || (Apply(server.client(), "twice", 1).ok() &&
                                  Apply(server.client(), handle, 1).ok());
        }));
      }
    }
  }
  EXPECT_THAT(client_.Unload("twice"), IsOk());
  EXPECT_THAT(client_.Unload(handle), IsOk());
  for (const ServerProcess& server : servers_) EXPECT_EQ(server.ModelCount(), 0);
}

TEST_F(ReplicasTest, OlderModelDoesNotTakeItsNameBack) {
  ASSERT_THAT(client_.Load(Times(2), {.name = "model"}), IsOk());
  ASSERT_THAT(Connect().Load(Times(3), {.name = "model"}), IsOk());
  servers_[0].Restart();
  ASSERT_TRUE(Eventually([&] { return client_.Health()[0].status.ok(); }));
  std::this_thread::sleep_for(std::chrono::milliseconds(300));  // Until it has its turns again.
  for (int i = 0; i < 50; ++i) ASSERT_THAT(Apply(client_, "model", 1), IsOkAndHolds(3));
  EXPECT_EQ(servers_[0].ModelCount(), 0);
}

TEST_F(ReplicasTest, FollowsAName) {
  std::atomic<size_t> first = 0;
  const auto resolve = [&](const std::string& /*host*/, const std::string& /*port*/) {
    const size_t index = first;
    return std::vector{servers_[index].address(), servers_[index + 1].address()};
  };
  const Client client("opserve.test:8001", {.resolve = resolve});
  ASSERT_THAT(client.Load(Times(2), {.name = "twice"}), IsOk());
  EXPECT_EQ(servers_[0].ModelCount() + servers_[1].ModelCount(), 2);
  EXPECT_EQ(servers_[2].ModelCount(), 0);
  first = 1;
  servers_[0].Stop(SIGKILL);
  EXPECT_TRUE(Eventually([&] {
    EXPECT_THAT(Apply(client, "twice", 4), IsOkAndHolds(8));
    return Apply(servers_[2].client(), "twice", 1).ok();
  }));
}

}  // namespace
}  // namespace opserve::client
