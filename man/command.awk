# SPDX-License-Identifier: BSD-3-Clause
# Writes weft(1) from the command's own help, and that of each subcommand that it lists.
#
#   awk -v weft=PROGRAM -v page=FILE -f roff.awk -f command.awk

# Blocks are separated by blank lines, and keep their own newlines.
function read_help(subcommand, blocks,    command, line, text) {
    command = "'" weft "' " subcommand " --help"
    while ((command | getline line) > 0)
        text = text line "\n"
    if (close(command) != 0 || text !~ /^Usage: /) {
        print "command.awk: " command " gives no help" > "/dev/stderr"
        exit 1
    }
    sub(/\n+$/, "", text)
    return split(text, blocks, "\n\n")
}

function usage(block) {
    gsub(/(Usage|  +or): /, "", block)
    gsub(/\n +/, "\n", block)
    return block
}

# Splits "  TERM  text" rows. A line that is indented further continues the row before it.
function read_rows(body, terms, texts,    lines, count, i, rows, gap) {
    count = split(body, lines, "\n")
    for (i = 1; i <= count; i++) {
        if (lines[i] ~ /^   /) {
            texts[rows] = join(texts[rows], trim(lines[i]))
            continue
        }
        gap = index(trim(lines[i]) "  ", "  ")
        terms[++rows] = substr(trim(lines[i]), 1, gap - 1)
        texts[rows] = trim(substr(trim(lines[i]), gap))
    }
    return rows
}

# A block is a paragraph, or a heading with indented rows.
function put_block(block,    body, terms, texts, rows, i) {
    if (!match(block, /:\n  /)) {
        put_paragraph(replace(block, "\n", " "))
        return
    }
    body = substr(block, RSTART + 2)
    put_paragraph(replace(substr(block, 1, RSTART), "\n", " "))
    put(".RS 2")
    if (block ~ /^Examples?:/) {
        put(".EX")
        put(replace(escape(substr(body, 3)), "\n  ", "\n\\&"))
        put(".EE")
    } else {
        rows = read_rows(body, terms, texts)
        for (i = 1; i <= rows; i++)
            put_item(terms[i], texts[i])
    }
    put(".RE")
    if (block ~ /^Commands:/)
        for (i = 1; i <= rows; i++)
            subcommands[i] = terms[i]
}

function put_subcommand(name,    blocks, count, i) {
    count = read_help(name, blocks)
    put(".SH " toupper("weft " name))
    put_code(usage(blocks[1]))
    for (i = 2; i <= count; i++)
        put_block(blocks[i])
}

BEGIN {
    count = read_help("", blocks)
    put_title("weft", 1, "weft", "measure, inspect and run programs on Weft")
    put(".SH SYNOPSIS")
    put_code(usage(blocks[1]))
    put(".SH DESCRIPTION")
    for (i = 2; i <= count; i++)
        put_block(blocks[i])
    for (i = 1; i in subcommands; i++)
        put_subcommand(subcommands[i])
    put(".SH ENVIRONMENT")
    put("The settings of \\fBweft\\fP(7) apply.")
    put(".SH SEE ALSO")
    put(".BR weft (7)")
}
