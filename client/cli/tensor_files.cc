#include "client/cli/tensor_files.h"

#include <zip.h>

#include <array>
#include <deque>
#include <filesystem>
#include <memory>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "client/cli/files.h"
#include "client/cli/npy.h"

namespace opserve::cli {
namespace {

using Archive = std::unique_ptr<zip_t, void (*)(zip_t*)>;

absl::StatusOr<Archive> OpenArchive(const std::string& path, int flags) {
  int code = 0;
  if (Archive archive(zip_open(path.c_str(), flags, &code), zip_discard); archive) return archive;
  zip_error_t error;
  zip_error_init_with_code(&error, code);
  absl::Status status = InvalidArgument(zip_error_strerror(&error));
  zip_error_fini(&error);
  return status;
}

absl::StatusOr<v1::Tensor> ReadMember(zip_t* archive, int64_t index) {
  const std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> file(zip_fopen_index(archive, index, 0),
                                                               zip_fclose);
  if (file == nullptr) return InvalidArgument(zip_strerror(archive));
  std::string bytes;
  std::array<char, 1 << 16> block{};
  int64_t count = 0;
  while ((count = zip_fread(file.get(), block.data(), block.size())) > 0) {
    bytes.append(block.data(), count);
  }
  if (count < 0) return InvalidArgument(zip_file_strerror(file.get()));
  return ParseNpy(bytes);
}

absl::StatusOr<std::vector<v1::Tensor>> ReadNpz(const std::string& path) {
  ABSL_ASSIGN_OR_RETURN(const Archive archive, OpenArchive(path, ZIP_RDONLY));
  std::vector<v1::Tensor> tensors;
  for (int64_t index = 0; index < zip_get_num_entries(archive.get(), 0); ++index) {
    const char* const member = zip_get_name(archive.get(), index, 0);
    if (member == nullptr) return InvalidArgument(zip_strerror(archive.get()));
    absl::StatusOr<v1::Tensor> tensor = ReadMember(archive.get(), index);
    if (!tensor.ok()) return WithContext(tensor.status(), Quote(member));
    tensor->set_name(absl::StripSuffix(member, ".npy"));
    tensors.push_back(*std::move(tensor));
  }
  return tensors;
}

absl::Status WriteNpz(const std::string& path,
                      const google::protobuf::RepeatedPtrField<v1::Tensor>& tensors) {
  ABSL_ASSIGN_OR_RETURN(Archive archive, OpenArchive(path, ZIP_CREATE | ZIP_TRUNCATE));
  std::deque<std::string> members;  // libzip reads them when it closes.
  for (const v1::Tensor& tensor : tensors) {
    ABSL_ASSIGN_OR_RETURN(members.emplace_back(), FormatNpy(tensor));
    zip_source_t* const source =
        zip_source_buffer(archive.get(), members.back().data(), members.back().size(), 0);
    const int64_t index = zip_file_add(archive.get(), (tensor.name() + ".npy").c_str(), source,
                                       ZIP_FL_OVERWRITE | ZIP_FL_ENC_UTF_8);
    if (index < 0) {
      zip_source_free(source);
      return InvalidArgument(zip_strerror(archive.get()));
    }
    zip_set_file_compression(archive.get(), index, ZIP_CM_STORE, 0);
  }
  if (zip_close(archive.get()) != 0) return InvalidArgument(zip_strerror(archive.get()));
  std::ignore = archive.release();
  return absl::OkStatus();
}

absl::StatusOr<std::vector<v1::Tensor>> ParseFile(const std::string& path, std::string_view bytes,
                                                  const std::string& name) {
  std::vector<v1::Tensor> tensors;
  if (bytes.starts_with("PK")) {
    ABSL_ASSIGN_OR_RETURN(tensors, ReadNpz(path));
  } else {
    ABSL_ASSIGN_OR_RETURN(tensors.emplace_back(), ParseNpy(bytes));
  }
  if (name.empty()) return tensors;
  if (tensors.size() != 1) {
    return InvalidArgument("it holds ", tensors.size(), " arrays; leave out ", Quote(name + "="));
  }
  tensors[0].set_name(name);
  return tensors;
}

}  // namespace

absl::StatusOr<std::vector<v1::Tensor>> ReadTensors(const std::vector<std::string>& arguments) {
  std::vector<v1::Tensor> all;
  for (const std::string& argument : arguments) {
    std::error_code error;
    const size_t equals =
        std::filesystem::exists(argument, error) ? argument.npos : argument.find('=');
    const std::string name = equals == argument.npos ? "" : argument.substr(0, equals);
    const std::string path = equals == argument.npos ? argument : argument.substr(equals + 1);
    ABSL_ASSIGN_OR_RETURN(const std::string bytes, ReadFile(path));
    const absl::StatusOr<std::vector<v1::Tensor>> tensors = ParseFile(path, bytes, name);
    if (!tensors.ok()) return WithContext(tensors.status(), Quote(path));
    all.insert(all.end(), tensors->begin(), tensors->end());
  }
  return all;
}

absl::Status WriteTensors(const std::string& path,
                          const google::protobuf::RepeatedPtrField<v1::Tensor>& tensors) {
  if (absl::EndsWithIgnoreCase(path, ".npz")) {
    return WithContext(WriteNpz(path, tensors), "cannot write " + Quote(path));
  }
  if (tensors.size() != 1) {
    return InvalidArgument(Quote(path), " takes one array, but there are ", tensors.size(),
                           " outputs; write a .npz file, or choose one with --fetch");
  }
  ABSL_ASSIGN_OR_RETURN(const std::string bytes, FormatNpy(tensors[0]));
  return WriteFile(path, bytes);
}

}  // namespace opserve::cli
