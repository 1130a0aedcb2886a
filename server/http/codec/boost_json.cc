// Boost.JSON is compiled here, so that the server needs no library of Boost.
#include <boost/json/src.hpp>
