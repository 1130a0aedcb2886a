#include "tests/fuzz/proto_mutator.h"

#include <algorithm>
#include <memory>
#include <vector>

#include "google/protobuf/descriptor.h"
#include "google/protobuf/message.h"
#include "google/protobuf/reflection.h"
#include "tests/fuzz/text_mutator.h"

namespace opserve::fuzz {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using google::protobuf::Reflection;

// A field's value or, in a repeated field, one of them.
struct Site {
  const Reflection& reflection() const { return *message->GetReflection(); }
  bool is(FieldDescriptor::CppType type) const { return field->cpp_type() == type; }
  bool is_integer() const {
    return is(FieldDescriptor::CPPTYPE_INT32) || is(FieldDescriptor::CPPTYPE_INT64);
  }

  // An index past the end appends.
  template <typename T>
  void Set(const T& value,
           void (Reflection::*set)(Message*, const FieldDescriptor*, T) const) const {
    if (!field->is_repeated()) return (reflection().*set)(message, field, value);
    const auto list = reflection().GetMutableRepeatedFieldRef<T>(message, field);
    index < list.size() ? list.Set(index, value) : list.Add(value);
  }

  template <typename T, typename Getter>
  T Get(Getter get) const {
    if (!field->is_repeated()) return (reflection().*get)(*message, field);
    const auto list = reflection().GetRepeatedFieldRef<T>(*message, field);
    return index < list.size() ? list.Get(index) : T();
  }

  int64_t Integer() const {
    return is(FieldDescriptor::CPPTYPE_INT32) ? Get<int32_t>(&Reflection::GetInt32)
                                              : Get<int64_t>(&Reflection::GetInt64);
  }
  void SetInteger(int64_t value) const {
    if (is(FieldDescriptor::CPPTYPE_INT64)) return Set(value, &Reflection::SetInt64);
    Set(static_cast<int32_t>(value), &Reflection::SetInt32);
  }

  std::string Text() const { return Get<std::string>(&Reflection::GetString); }
  void SetText(const std::string& text) const { Set<std::string>(text, &Reflection::SetString); }

  Message& Child() const {
    if (!field->is_repeated()) return *reflection().MutableMessage(message, field);
    if (index == reflection().FieldSize(*message, field)) {
      return *reflection().AddMessage(message, field);
    }
    return *reflection().MutableRepeatedMessage(message, field, index);
  }

  Message* message;
  const FieldDescriptor* field;
  int index = 0;
};

using Sites = std::vector<Site>;

void Collect(Message& message, Sites& sites) {
  // So that a long list of numbers does not draw all the changes.
  constexpr int kMostNumbers = 8;
  std::vector<const FieldDescriptor*> fields;
  message.GetReflection()->ListFields(message, &fields);
  for (const FieldDescriptor* field : fields) {
    int count = field->is_repeated() ? message.GetReflection()->FieldSize(message, field) : 1;
    if (field->is_packable()) count = std::min(count, kMostNumbers);
    for (int index = 0; index < count; ++index) {
      const Site site{&message, field, index};
      sites.push_back(site);
      if (site.is(FieldDescriptor::CPPTYPE_MESSAGE)) Collect(site.Child(), sites);
    }
  }
}

template <typename Predicate>
Sites Where(Sites sites, const Predicate& keep) {
  std::erase_if(sites, [&](const Site& site) { return !keep(site); });
  return sites;
}

void MutateText(const Site& site, const Sites& all, Rng& rng) {
  const bool same_field = rng.OneIn(2);
  const Sites others = Where(all, [&](const Site& other) {
    return same_field ? other.field == site.field : other.is(FieldDescriptor::CPPTYPE_STRING);
  });
  if (others.empty() || rng.OneIn(site.field->type() == FieldDescriptor::TYPE_BYTES ? 2 : 8)) {
    return site.SetText(MutateBytes(site.Text(), rng));
  }
  site.SetText(rng.OneIn(8) ? "" : rng.Pick(others).Text());
}

// Changing all that are equal keeps dimensions in agreement.
void MutateInteger(const Site& site, const Sites& all, Rng& rng) {
  const int64_t old = site.Integer();
  const int64_t value = rng.Integer(old);
  site.SetInteger(value);
  if (!rng.OneIn(3)) return;
  for (const Site& other : all) {
    if (other.field == site.field && other.Integer() == old) other.SetInteger(value);
  }
}

void ReplaceChild(const Site& site, const Sites& all, Rng& rng) {
  const Sites others = Where(all, [&](const Site& other) {
    return other.field->message_type() == site.field->message_type();
  });
  if (others.empty()) return site.Child().Clear();
  // The source may lie within the child, or around it.
  const Message& source = rng.Pick(others).Child();
  const std::unique_ptr<Message> copy(source.New());
  copy->CopyFrom(source);
  site.Child().CopyFrom(*copy);
}

void MutateValue(const Site& site, const Sites& all, Rng& rng) {
  if (site.is_integer()) {
    MutateInteger(site, all, rng);
  } else if (site.is(FieldDescriptor::CPPTYPE_STRING)) {
    MutateText(site, all, rng);
  } else if (site.is(FieldDescriptor::CPPTYPE_MESSAGE)) {
    ReplaceChild(site, all, rng);
  } else if (site.is(FieldDescriptor::CPPTYPE_FLOAT)) {
    site.Set(static_cast<float>(rng.Real()), &Reflection::SetFloat);
  } else if (site.is(FieldDescriptor::CPPTYPE_DOUBLE)) {
    site.Set(rng.Real(), &Reflection::SetDouble);
  } else if (site.is(FieldDescriptor::CPPTYPE_BOOL)) {
    site.Set(rng.OneIn(2), &Reflection::SetBool);
  } else if (const auto* const values = site.field->enum_type()) {
    site.Set(values->value(rng.Below(values->value_count()))->number(), &Reflection::SetEnumValue);
  }
}

void Remove(const Site& site) {
  if (!site.field->is_repeated()) return site.reflection().ClearField(site.message, site.field);
  const int count = site.reflection().FieldSize(*site.message, site.field);
  for (int index = site.index + 1; index < count; ++index) {
    site.reflection().SwapElements(site.message, site.field, index - 1, index);
  }
  site.reflection().RemoveLast(site.message, site.field);
}

void Mutate(Message& root, Rng& rng) {
  Sites all;
  Collect(root, all);
  // Numbers are few beside names, and reach further.
  const Sites numbers = Where(all, [](const Site& site) { return site.is_integer(); });
  if (!numbers.empty() && rng.OneIn(3)) return MutateInteger(rng.Pick(numbers), all, rng);
  Site site = all.empty() ? Site{&root, nullptr} : rng.Pick(all);
  if (site.field != nullptr && rng.OneIn(6)) return Remove(site);
  const bool other_field = site.field == nullptr || rng.OneIn(6);
  if (other_field) {
    const auto& type = *site.message->GetDescriptor();
    site.field = type.field(rng.Below(type.field_count()));
  }
  if (site.field->is_repeated() && (other_field || rng.OneIn(3))) {
    site.index = site.reflection().FieldSize(*site.message, site.field);
  }
  // Setting one field of a oneof frees the others.
  if (other_field && site.field->real_containing_oneof() != nullptr) all.clear();
  MutateValue(site, all, rng);
}

}  // namespace

std::string MutateProto(std::string_view type, std::string_view bytes, Rng& rng) {
  const auto* const descriptor =
      google::protobuf::DescriptorPool::generated_pool()->FindMessageTypeByName(type);
  const std::unique_ptr<Message> message(
      google::protobuf::MessageFactory::generated_factory()->GetPrototype(descriptor)->New());
  if (!message->ParseFromString(bytes)) return "";
  Mutate(*message, rng);
  return message->SerializeAsString();
}

}  // namespace opserve::fuzz
