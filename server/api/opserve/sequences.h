#ifndef OPSERVE_SERVER_API_OPSERVE_SEQUENCES_H_
#define OPSERVE_SERVER_API_OPSERVE_SEQUENCES_H_

#include "opserve/v1/opserve.pb.h"
#include "server/api/server_parts.h"
#include "server/api/service.h"
#include "server/models/sequence.h"

namespace opserve {

// Adds OpenSequence, HoldSequence and CloseSequence.
void AddSequenceMethods(const ServerParts& parts, Service& service);

// Returns FAILED_PRECONDITION if the sequence is not open.
absl::StatusOr<std::shared_ptr<Sequence>> FindSequence(const ServerParts& parts,
                                                       const std::string& id);

}  // namespace opserve

#endif  // OPSERVE_SERVER_API_OPSERVE_SEQUENCES_H_
