#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# scripts/check-includes, on small trees.
# shellcheck source=../cli/cases.bash
source "$(dirname "$0")/../cli/cases.bash"

check=$source_dir/scripts/check-includes

plant_layers() {
    mkdir -p src/{low,middle,high} common compat/one cli examples python
    touch src/low/low.h cli/cli.h
    echo '#include "low/low.h"' >src/middle/middle.h
    echo '#include "middle/middle.h"' >src/high/high.h
    echo '#include "cli.h"' >cli/main.c
    expect 0 "$check"
}

test_a_cycle_between_folders_fails() {
    plant_layers
    echo '#include "high/high.h"' >src/low/low.c
    expect 1 "$check"
    has err 'src/middle'
}

test_an_include_of_the_engine_from_outside_fails() {
    plant_layers
    echo '#include "../../src/low/low.h"' >compat/one/one.c
    echo '#include <high/high.h>' >examples/example.c
    expect 1 "$check"
    has err '^compat/one/one.c includes src/low/low.h$'
    has err '^examples/example.c includes src/high/high.h$'
}

run_cases
