#ifndef OPSERVE_CORE_FORMATS_OPDESC_OP_DESC_H_
#define OPSERVE_CORE_FORMATS_OPDESC_OP_DESC_H_

#include <cstddef>

#include "core/base/status.h"
#include "core/graph/graph_builder.h"
#include "opserve/v1/op_desc.pb.h"

namespace opserve {

// `position` is the op's index in its list, for messages.
absl::Status AddOpDesc(const v1::OpDesc& op, size_t position, GraphBuilder& builder);

absl::StatusOr<Attribute> ToAttribute(const v1::OpDesc::Attr& attr);

}  // namespace opserve

#endif  // OPSERVE_CORE_FORMATS_OPDESC_OP_DESC_H_
