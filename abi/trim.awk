# SPDX-License-Identifier: BSD-3-Clause
# Copies an ABI, less the fields that were appended since the record to structs that begin with
# their size. abidiff's own suppression for that also hides other changes to the same struct.
#
#   awk -f trim.awk RECORD ABI

function attribute(name,    rest) {
    rest = substr($0, index($0, " " name "='") + length(name) + 3)
    return substr(rest, 1, index(rest, "'") - 1)
}

/<class-decl .* size-in-bits=/ {
    struct = attribute("name")
    bits = attribute("size-in-bits") + 0
}

/<data-member / {
    offset = attribute("layout-offset-in-bits") + 0
    in_member = 1
}

NR == FNR {
    if (in_member && offset == 0 && /<var-decl name='size'/)
        recorded_bits[struct] = bits
}

NR != FNR {
    has_grown = struct in recorded_bits && bits > recorded_bits[struct]
    if (has_grown && /<class-decl /)
        sub(/size-in-bits='[0-9]+'/, "size-in-bits='" recorded_bits[struct] "'")
    if (!(has_grown && in_member && offset >= recorded_bits[struct]))
        print
}

/<\/data-member>/ {
    in_member = 0
}

/<\/class-decl>/ {
    struct = ""
}
