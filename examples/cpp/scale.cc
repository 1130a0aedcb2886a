// Doubles two numbers on the server at the given address, through the installed client.
#include <iostream>

#include "client/cpp/client.h"

int main(int argc, char** argv) {
  namespace api = opserve::client;
  const api::Client client(argc > 1 ? argv[1] : "127.0.0.1:8001");

  opserve::v1::Graph graph;
  *graph.add_ops() =
      api::Op("scale").Input("X", {"x"}).Output("Out", {"y"}).Attr("scale", 2.0).desc();
  const auto response = client.Run(graph, {api::MakeTensor<float>("x", {2}, {1, 2})});
  const auto values =
      response.ok() ? api::ValuesOf<float>(response->outputs(0)) : response.status();
  if (!values.ok()) {
    std::cerr << values.status() << "\n";
    return 1;
  }
  for (const float value : *values) std::cout << value << "\n";
}
