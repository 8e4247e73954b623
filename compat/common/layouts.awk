# Reads `readelf --debug-dump=info` and prints each enumerator's value, each type's size and each
# member's offset and size, for the names that match the regular expression `names`.

function is_record(die) {
    return tag[die] == "structure_type" || tag[die] == "union_type"
}

function size_of(die,    size, i) {
    if ((die, "byte_size") in attribute)
        return attribute[die, "byte_size"]
    if (!((die, "type") in attribute))
        return 0
    size = size_of(attribute[die, "type"])
    if (tag[die] == "array_type")
        for (i = 1; i <= children[die]; i++)
            size *= (child[die, i], "upper_bound") in attribute ? attribute[child[die, i], "upper_bound"] + 1 : 0
    return size
}

# Follows members into their own types, so that how those types are named does not matter.
function print_members(path, die, base,    i, member, name, offset) {
    while (!is_record(die) && tag[die] != "pointer_type" && (die, "type") in attribute)
        die = attribute[die, "type"]
    if (!is_record(die))
        return
    for (i = 1; i <= children[die]; i++) {
        member = child[die, i]
        name = path
        offset = base + attribute[member, "data_member_location"]
        if ((member, "name") in attribute) {
            name = path "." attribute[member, "name"]
            if ((member, "bit_size") in attribute)
                print "member", name, "at bit", base * 8 + attribute[member, "data_bit_offset"], "width", attribute[member, "bit_size"]
            else
                print "member", name, "at", offset, "size", size_of(attribute[member, "type"])
        }
        print_members(name, attribute[member, "type"], offset)
    }
}

/^ *<[0-9]+><[0-9a-f]+>: .*DW_TAG_/ {
    split($1, field, /[<>]/)
    depth = field[2]
    current = "<0x" field[4] ">"
    tag[current] = substr($NF, 9, length($NF) - 9)
    open_at[depth] = current
    if (depth > 0)
        child[open_at[depth - 1], ++children[open_at[depth - 1]]] = current
}

$2 ~ /^DW_AT_/ {
    key = substr($2, 7)
    sub(/:$/, "", key)
    attribute[current, key] = $NF
}

END {
    for (die in tag) {
        if (!((die, "name") in attribute) || attribute[die, "name"] !~ names)
            continue
        name = attribute[die, "name"]
        if (tag[die] == "enumerator") {
            print "enumerator", name, attribute[die, "const_value"]
        } else if ((tag[die] == "typedef" || tag[die] ~ /^(structure|union|enumeration)_type$/) && size_of(die) > 0) {
            print tag[die], name, "size", size_of(die)
            print_members(name, die, 0)
        }
    }
}
