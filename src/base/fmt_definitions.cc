// Compiles fmt's functions into our own binaries, as its src/format.cc does for libfmt.so. Loading
// that library would impose our version on every other package in the process. FMT_HEADER_ONLY
// would do too, but compiles all of this again in each source file.

#include <fmt/format-inl.h>

#include <locale>

FMT_BEGIN_NAMESPACE
template auto detail::dragonbox::to_decimal(float) noexcept -> detail::dragonbox::decimal_fp<float>;
template auto detail::dragonbox::to_decimal(double) noexcept
    -> detail::dragonbox::decimal_fp<double>;

// This type has moved between namespaces, and both are searched from here.
namespace detail {
using LocaleRef = locale_ref;
}  // namespace detail

template auto detail::LocaleRef::get<std::locale>() const -> std::locale;
template auto detail::thousands_sep_impl<char>(detail::LocaleRef)
    -> detail::thousands_sep_result<char>;
template auto detail::decimal_point_impl<char>(detail::LocaleRef) -> char;
#if FMT_VERSION >= 100000 && FMT_VERSION < 110100
template void detail::vformat_to(detail::buffer<char>&, string_view, format_args,
                                 detail::LocaleRef);
#endif
FMT_END_NAMESPACE
