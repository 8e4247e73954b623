# A thin front for CMake.
#
#   make                        build into build/; installs nothing
#   make run                    build, then show Weft at work
#   make test [ONLY=REGEX]      build and run the tests, or those whose names match
#   make test-rdma [ONLY=REGEX] the same for the tests of verbs, in a guest with Soft-RoCE
#   make bench [PARTS=table]    measure against UCX and libfabric; bench/run has more settings
#   make lint [FILES='A B']     check every file, or the ones named
#   make install [PREFIX=DIR]   install; DESTDIR is honoured
#   make clean
#
# run, test, test-rdma, bench and lint first install the packages they lack (scripts/packages.txt).
# WERROR=ON makes warnings errors. SANITIZE=address,undefined or SANITIZE=thread builds with
# sanitizers, into a directory of its own.

comma := ,
BUILD ?= build$(if $(SANITIZE),-$(subst $(comma),-,$(SANITIZE)))
PREFIX ?= /usr/local
WERROR ?= OFF
JOBS ?= $(shell nproc)

MAKEFLAGS += --no-print-directory
configure = cmake -S . -B '$(BUILD)' --log-level=NOTICE -DWEFT_WERROR=$(WERROR) \
	-DWEFT_SANITIZE=$(SANITIZE) $(CMAKE_FLAGS)
compile = cmake --build '$(BUILD)' --parallel $(JOBS)
only = $(if $(ONLY),--tests-regex '$(ONLY)')

.PHONY: all run test test-rdma bench lint install clean
.NOTPARALLEL:

all:
	@scripts/packages require build
	@$(configure) -DWEFT_TESTS=OFF
	@$(compile)

run:
	@scripts/packages install build optional
	@$(MAKE) all
	@scripts/demo '$(BUILD)'

test:
	@scripts/packages install build optional test
	@$(configure) -DWEFT_TESTS=ON
	@$(compile)
	@scripts/run-tests '$(BUILD)' --parallel $(JOBS) --label-exclude rdma $(only)

test-rdma:
	@scripts/packages install build optional test rdma
	@$(configure) -DWEFT_TESTS=ON
	@$(compile)
	@scripts/rdma-vm --timeout 1800 scripts/run-tests '$(BUILD)' --label-regex rdma $(only)

bench:
	@scripts/packages install build optional bench
	@$(configure)
	@$(compile) --target all bench_programs
	@bench/run '$(BUILD)'

lint:
	@scripts/packages install build optional test lint
	@$(configure) -DWEFT_TESTS=ON
	@JOBS=$(JOBS) scripts/lint '$(BUILD)' $(FILES)

install: all
	@cmake --install '$(BUILD)' --prefix '$(PREFIX)'

clean:
	rm -rf '$(BUILD)'
