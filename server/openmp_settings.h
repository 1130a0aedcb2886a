#ifndef OPSERVE_SERVER_OPENMP_SETTINGS_H_
#define OPSERVE_SERVER_OPENMP_SETTINGS_H_

namespace opserve {

// OpenMP's runtime reads its settings only from the environment, before main. Where they do not
// suit a server, this changes them and starts the program again. Call it first.
void ApplyOpenMpSettings(char** argv);

}  // namespace opserve

#endif  // OPSERVE_SERVER_OPENMP_SETTINGS_H_
