#include "server/grpc/reflection.h"

#include <google/protobuf/descriptor.pb.h>

#include <algorithm>
#include <vector>

#include "core/base/status.h"
#include "grpc/reflection/v1/reflection.pb.h"
#include "server/grpc/public_call.h"

namespace opserve {
namespace {

using google::protobuf::FileDescriptor;
using Request = grpc::reflection::v1::ServerReflectionRequest;
using Response = grpc::reflection::v1::ServerReflectionResponse;

void AddWithImports(const FileDescriptor& first, Response& response) {
  std::vector<const FileDescriptor*> files = {&first};
  for (size_t next = 0; next < files.size(); ++next) {
    const FileDescriptor& file = *files[next];
    google::protobuf::FileDescriptorProto proto;
    file.CopyTo(&proto);
    response.mutable_file_descriptor_response()->add_file_descriptor_proto(
        proto.SerializeAsString());
    for (int i = 0; i < file.dependency_count(); ++i) {
      if (std::ranges::count(files, file.dependency(i)) == 0) files.push_back(file.dependency(i));
    }
  }
}

// False if what is asked for does not exist. No proto of ours has an extension.
bool Answer(std::span<const std::string> services, const Request& request, Response& response) {
  const auto& pool = *google::protobuf::DescriptorPool::generated_pool();
  if (request.has_list_services()) {
    for (const std::string& name : services) {
      response.mutable_list_services_response()->add_service()->set_name(name);
    }
    return true;
  }
  if (request.has_all_extension_numbers_of_type()) {
    const std::string& type = request.all_extension_numbers_of_type();
    response.mutable_all_extension_numbers_response()->set_base_type_name(type);
    return pool.FindMessageTypeByName(type) != nullptr;
  }
  const FileDescriptor* const file =
      request.has_file_by_filename()
          ? pool.FindFileByName(request.file_by_filename())
          : pool.FindFileContainingSymbol(request.file_containing_symbol());
  if (file != nullptr) AddWithImports(*file, response);
  return file != nullptr;
}

}  // namespace

absl::Status Reflect(std::span<const std::string> services, const std::string& request,
                     PublicCall& call) {
  Response response;
  Request& parsed = *response.mutable_original_request();
  if (!parsed.ParseFromString(request)) {
    return InvalidArgument("the message is not a valid ", parsed.GetTypeName());
  }
  response.set_valid_host(parsed.host());
  if (!Answer(services, parsed, response)) {
    response.mutable_error_response()->set_error_code(grpc::StatusCode::NOT_FOUND);
    response.mutable_error_response()->set_error_message("no such file, symbol or extension");
  }
  call.Send(response);
  return absl::OkStatus();
}

}  // namespace opserve
