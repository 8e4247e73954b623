# SPDX-License-Identifier: BSD-3-Clause
# Turns weft.h into a C file whose debug information is the whole interface: an empty definition of
# each function, a variable for each struct and enum, and an enumerator for each numeric macro.

BEGIN {
    print "#include <weft.h>"
}

/^WEFT_API /, /;$/ {
    sub(/;$/, " { __builtin_trap(); }")
    print
}

/^(typedef struct|enum) weft_[a-z_]+ [{]/ {
    print $(NF - 2), $(NF - 1), "*outline_" $(NF - 1) ";"
}

/^#define WEFT_[A-Z0-9_]+ +[(]?-?[0-9]/ {
    macros = macros "MACRO_" $2 " = " $2 ", "
}

END {
    print "enum macros { " macros "} *outline_macros;"
}
