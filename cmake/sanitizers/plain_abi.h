// Read before each file of a sanitizer build. Abseil and Protobuf lay out their classes otherwise
// when they see a sanitizer, and the libraries that we link have seen none.
#include "absl/base/config.h"

#undef ABSL_HAVE_ADDRESS_SANITIZER
#undef ABSL_HAVE_THREAD_SANITIZER
