#include "server/http/metrics_handler.h"

#include <utility>

#include "server/http/browser_guard.h"

namespace opserve::http {
namespace {

Response MetricsText(Metrics& metrics, const Request& request) {
  Response response{.content_type = "text/plain; version=0.0.4; charset=utf-8",
                    .body = {metrics.Text()}};
  const std::string_view encoding = ChooseEncoding(request.Header("Accept-Encoding"));
  if (encoding.empty()) return response;
  if (absl::StatusOr<std::string> compressed = Compress(response.body.bytes, encoding);
      compressed.ok()) {
    response.body.bytes = *std::move(compressed);
    response.headers.emplace_back("Content-Encoding", encoding);
  }
  return response;
}

}  // namespace

Server::Handler MakeMetricsHandler(Metrics& metrics, std::function<bool()> is_ready,
                                   bool on_loopback) {
  return [&metrics, is_ready = std::move(is_ready), on_loopback](Request& request) -> Response {
    const std::string_view path = request.target().substr(0, request.target().find('?'));
    // A scraper may use any name of this host, so only browsers are held to the local ones.
    if (on_loopback && (path == "/" || request.Header("User-Agent").starts_with("Mozilla/"))) {
      if (const absl::Status local = CheckHostIsLocal(request); !local.ok())
        return ErrorResponse(403, local.message());
    }
    if (request.verb() != "GET" && request.verb() != "HEAD") {
      Response response = ErrorResponse(405, "this port only takes GET");
      response.headers.emplace_back("Allow", "GET");
      return response;
    }
    if (path == "/metrics" || path == "/metrics/") return MetricsText(metrics, request);
    if (path == "/v2/health/live") return {.body = {R"({"live":true})"}};
    if (path == "/v2/health/ready") {
      return is_ready() ? Response{.body = {R"({"ready":true})"}}
                        : Response{.status = 400, .body = {R"({"ready":false})"}};
    }
    if (path != "/")
      return ErrorResponse(404, "this port has /, /metrics, /v2/health/live and /v2/health/ready");
    return {.content_type = "text/html; charset=utf-8",
            .body = {metrics.StatusPage()},
            .headers = {{"Content-Security-Policy",
                         "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'"},
                        {"Cache-Control", "no-store"}}};
  };
}

}  // namespace opserve::http
