#ifndef OPSERVE_SERVER_HTTP_BROWSER_GUARD_H_
#define OPSERVE_SERVER_HTTP_BROWSER_GUARD_H_

#include "server/http/http_server.h"

// Any web page can make its visitor's browser send requests to that visitor's own machine.

namespace opserve::http {

// Refuses a request that a page has caused, as opposed to one that the user has typed.
absl::Status CheckNotFromPage(const Request& request);

// A page's own domain can be made to resolve to loopback, after which the browser lets the page
// read the answers. So a server on loopback answers only to names that no stranger controls.
absl::Status CheckHostIsLocal(const Request& request);

}  // namespace opserve::http

#endif  // OPSERVE_SERVER_HTTP_BROWSER_GUARD_H_
