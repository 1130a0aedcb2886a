#ifndef OPSERVE_CORE_FORMATS_ONNX_NODE_ORDER_H_
#define OPSERVE_CORE_FORMATS_ONNX_NODE_ORDER_H_

#include <vector>

namespace onnx {
class GraphProto;
}  // namespace onnx

namespace opserve::onnx_import {

// The positions of all nodes, each after those whose outputs it reads, and otherwise as in the
// file. ONNX asks files for such an order, but ONNX Runtime does not, and its tools append nodes.
// In a cycle, some node comes before what it reads.
std::vector<int> OrderOfNodes(const onnx::GraphProto& graph);

}  // namespace opserve::onnx_import

#endif  // OPSERVE_CORE_FORMATS_ONNX_NODE_ORDER_H_
