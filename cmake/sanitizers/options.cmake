# Included where OPSERVE_SANITIZER is "address" or "thread".
add_compile_options(-O1 -gline-tables-only -fno-omit-frame-pointer -Xclang -fno-pch-timestamp
                    "SHELL:-include ${CMAKE_CURRENT_LIST_DIR}/plain_abi.h")
add_compile_definitions(NDEBUG)

if(OPSERVE_SANITIZER STREQUAL address)
  # vptr and function need type information that hidden visibility and the libraries do not share.
  set(checks -fsanitize=address,undefined -fno-sanitize=vptr,function -fno-sanitize-recover=all)
  # The same objects serve the tests and the fuzzers.
  add_compile_options(${checks} -fsanitize=fuzzer-no-link -D_GLIBCXX_ASSERTIONS
                      -fsanitize-coverage-ignorelist=${CMAKE_CURRENT_LIST_DIR}/no_coverage.txt)
  add_link_options(${checks})
elseif(OPSERVE_SANITIZER STREQUAL thread)
  add_compile_options(-fsanitize=thread)
  add_link_options(-fsanitize=thread)
else()
  message(FATAL_ERROR "OPSERVE_SANITIZER is '${OPSERVE_SANITIZER}', not address or thread")
endif()
