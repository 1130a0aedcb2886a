#include "core/formats/problem_text/syntax.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "core/base/suggest.h"

namespace opserve::problem_text {
namespace {

bool IsWord(std::string_view text) {
  return !text.empty() && absl::ascii_isalpha(text[0]) &&
         std::ranges::all_of(text, [](char c) { return absl::ascii_isalnum(c) || c == '_'; });
}

absl::StatusOr<Attribute> ReadScalar(std::string_view text) {
  if (text == "true" || text == "false") return text == "true";
  if (int64_t number = 0; text != "-0" && absl::SimpleAtoi(text, &number)) return number;
  if (double number = 0; absl::SimpleAtod(text, &number)) return number;
  if (IsWord(text)) return std::string(text);
  if (std::string string; text.size() >= 2 && (text[0] == '\'' || text[0] == '"') &&
                          text.ends_with(text[0]) &&
                          absl::CUnescape(text.substr(1, text.size() - 2), &string)) {
    return string;
  }
  if (text.empty()) return InvalidArgument("a value is missing");
  return InvalidArgument(Quote(text), " is not a number, true, false, a string or a [list]");
}

// `text` is what stands between the brackets.
absl::StatusOr<Attribute> ReadList(std::string_view text) {
  const std::vector<std::string_view> items = SplitItems(text);
  Ints ints;
  Floats floats;
  Strings strings;
  for (const std::string_view item : items) {
    ABSL_ASSIGN_OR_RETURN(const Attribute value, ReadScalar(item));
    if (const auto* number = std::get_if<int64_t>(&value)) ints.push_back(*number);
    if (const auto number = Coerce(value, AttrType::kFloat)) {
      floats.push_back(std::get<double>(*number));
    }
    if (const auto* string = std::get_if<std::string>(&value)) strings.push_back(*string);
  }
  if (ints.size() == items.size()) return ints;
  if (floats.size() == items.size()) return floats;
  if (strings.size() == items.size()) return strings;
  return InvalidArgument("a list holds either numbers or strings");
}

absl::StatusOr<Attribute> ReadValue(std::string_view text) {
  if (!text.starts_with('[') || !text.ends_with(']')) return ReadScalar(text);
  return ReadList(text.substr(1, text.size() - 2));
}

template <typename Enum, size_t kCount>
absl::StatusOr<Enum> ReadName(std::string_view name, const std::array<Enum, kCount>& all,
                              std::string_view what) {
  Strings known;
  for (const Enum option : all) {
    if (known.emplace_back(Name(option)) == name) return option;
  }
  return InvalidArgument("unknown ", what, " ", Quote(name), Suggest(name, known));
}

absl::StatusOr<TensorType> ReadType(std::string_view text) {
  const size_t open = text.find('[');
  const size_t close = text.find(']');
  if (open == text.npos || close == text.npos || close < open) {
    return InvalidArgument("expected a type, such as float32[1,8,7,7]");
  }
  TensorType type;
  ABSL_ASSIGN_OR_RETURN(type.dtype, ReadName(text.substr(0, open), kAllDTypes, "dtype"));
  for (const std::string_view item : SplitItems(text.substr(open + 1, close - open - 1))) {
    if (!absl::SimpleAtoi(item, &type.shape.emplace_back())) {
      return InvalidArgument("dimension ", Quote(item), " is not a whole number");
    }
  }
  ABSL_RETURN_IF_ERROR(Validate(type));
  std::string_view layout = text.substr(close + 1);
  if (layout.empty()) return type;
  if (!absl::ConsumePrefix(&layout, ":")) {
    return InvalidArgument("expected a space or :LAYOUT after the shape, not ", Quote(layout));
  }
  ABSL_ASSIGN_OR_RETURN(type.layout, ReadName(layout, kAllLayouts, "layout"));
  if (Fits(type.layout, type.shape)) return type;
  return InvalidArgument("shape ", ToString(type.shape), " cannot have layout ", layout,
                         ", which is for [N,C,H,W] with channels that divide by its block");
}

absl::StatusOr<ProblemSyntax::Input> ReadInput(Token token, std::string_view slot,
                                               std::string_view text) {
  ProblemSyntax::Input input{token, slot};
  input.constant = absl::ConsumePrefix(&text, "const:");
  if (const size_t open = text.find('{'); open != text.npos && text.ends_with('}')) {
    ABSL_ASSIGN_OR_RETURN(input.values, ReadList(text.substr(open + 1, text.size() - open - 2)));
    text = text.substr(0, open);
  }
  ABSL_ASSIGN_OR_RETURN(input.type, ReadType(text));
  return input;
}

absl::Status ReadSetting(Token token, ProblemSyntax& syntax) {
  if (const std::optional<Approximation> approximation = ParseApproximation(token.text)) {
    syntax.math.approximation = *approximation;
    return absl::OkStatus();
  }
  for (const auto& [word, flag] :
       {std::pair("tf32", &MathMode::tf32), std::pair("deterministic", &MathMode::deterministic)}) {
    if (token.text != word) continue;
    syntax.math.*flag = true;
    return absl::OkStatus();
  }
  const size_t equals = token.text.find('=');
  if (equals == 0 || equals == token.text.npos) {
    return InvalidArgument(
        "expected SLOT=TYPE, ATTRIBUTE=VALUE, tf32, int16, int16_large, int8, half_weights or "
        "deterministic");
  }
  const std::string_view name = token.text.substr(0, equals);
  const std::string_view value = token.text.substr(equals + 1);
  if (!value.empty() && absl::ascii_isalpha(value[0]) && value.find_first_of("[:") != value.npos) {
    ABSL_ASSIGN_OR_RETURN(syntax.inputs.emplace_back(), ReadInput(token, name, value));
    return absl::OkStatus();
  }
  if (syntax.FindAttr(name) != nullptr) return InvalidArgument(Quote(name), " is given twice");
  ABSL_ASSIGN_OR_RETURN(Attribute attribute, ReadValue(value));
  syntax.attrs.push_back({token, name, std::move(attribute)});
  return absl::OkStatus();
}

absl::StatusOr<Pointwise> FindStep(std::string_view name) {
  Strings known;
  for (int kind = 0; kind <= static_cast<int>(Pointwise::Kind::kSub); ++kind) {
    for (const bool reversed : {false, true}) {
      const Pointwise step{.kind = static_cast<Pointwise::Kind>(kind), .reversed = reversed};
      if (reversed && (!step.binary() || step.commutes())) continue;
      const std::string text = ToString(step);
      if (known.emplace_back(text.substr(0, text.find('('))) == name) return step;
    }
  }
  return InvalidArgument("unknown step ", Quote(name), Suggest(name, known));
}

absl::StatusOr<Pointwise> ReadStep(std::string_view text) {
  const std::string_view name = text.substr(0, text.find('('));
  ABSL_ASSIGN_OR_RETURN(Pointwise step, FindStep(name));
  std::string_view inside = text.substr(name.size());
  if (inside.empty() && !step.binary()) return step;
  const bool enclosed = absl::ConsumePrefix(&inside, "(") && absl::ConsumeSuffix(&inside, ")");
  if (step.binary()) {
    if (enclosed && absl::ConsumePrefix(&inside, "#") && absl::SimpleAtoi(inside, &step.operand)) {
      return step;
    }
    return InvalidArgument("expected ", name, "(#N), where N counts the inputs from 0");
  }
  const std::vector<std::string_view> items = SplitItems(inside);
  if (!enclosed || items.empty() || items.size() > 2 || !absl::SimpleAtod(items[0], &step.alpha) ||
      (items.size() == 2 && !absl::SimpleAtod(items[1], &step.beta))) {
    return InvalidArgument("expected ", name, "(ALPHA,BETA) with two numbers");
  }
  if (step.kind == Pointwise::Kind::kClip && !(step.alpha <= step.beta)) {
    return InvalidArgument("the lower bound is above the upper one");
  }
  return step;
}

bool IsSeparator(const Token& token) { return token.text == "|" || token.text == "->"; }

}  // namespace

const ProblemSyntax::Attr* ProblemSyntax::FindAttr(std::string_view name) const {
  const auto found = std::ranges::find(attrs, name, &Attr::name);
  return found == attrs.end() ? nullptr : &*found;
}

absl::StatusOr<ProblemSyntax> Read(std::string_view text) {
  constexpr size_t kMaxTokens = 10000;
  ABSL_ASSIGN_OR_RETURN(const std::vector<Token> tokens, Tokenize(text));
  if (tokens.empty()) return InvalidArgument("the problem is empty");
  if (tokens.size() > kMaxTokens) {
    return InvalidArgument("a problem has at most ", kMaxTokens, " fields, not ", tokens.size());
  }
  ProblemSyntax syntax{.op = tokens[0]};
  auto token = tokens.begin() + 1;
  for (; token != tokens.end() && !IsSeparator(*token); ++token) {
    ABSL_RETURN_IF_ERROR(token->Annotate(ReadSetting(*token, syntax)));
  }
  for (; token != tokens.end() && token->text == "|"; ++token) {
    if (token + 1 == tokens.end()) return token->Annotate(InvalidArgument("a step must follow"));
    const absl::StatusOr<Pointwise> step = ReadStep((++token)->text);
    if (!step.ok()) return token->Annotate(step.status());
    syntax.epilogue.push_back({*token, *step});
  }
  if (token == tokens.end()) return syntax;
  if (token->text != "->")
    return token->Annotate(InvalidArgument("expected '|' or '->' before it"));
  if (token + 1 == tokens.end()) return token->Annotate(InvalidArgument("the outputs must follow"));
  for (++token; token != tokens.end(); ++token) {
    const absl::StatusOr<TensorType> type = ReadType(token->text);
    if (!type.ok()) return token->Annotate(type.status());
    syntax.outputs.push_back({*token, *type});
  }
  return syntax;
}

}  // namespace opserve::problem_text
