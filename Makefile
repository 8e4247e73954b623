# A thin front for CMake.
#
#   make                        build into build/; installs nothing
#   make run                    build, then show Weft at work
#   make test [ONLY=REGEX]      build and run the tests, or those whose names match
#   make test-asan, test-tsan   the tests that CI runs under each sanitizer
#   make test-rdma [ONLY=REGEX] the tests of verbs, in a guest with Soft-RoCE;
#                               KERNEL=6.12 boots that series of Linux in place of Debian's default
#   make test-device DEVICE=NAME  the conformance suite, and weft bench beside perftest, on hardware
#   make test-mpi               Open MPI, hpcc, NetPIPE and fi_pingpong on the libfabric provider
#   make test-verbs             perftest, rping, UCX, pyverbs and more on the verbs drop-ins
#   make test-release           today's code against the first release, built from the history
#   make test-aarch64 [ONLY=REGEX]  the conformance suite, cross-built and run by qemu-user
#   make fuzz [FUZZ_SECONDS=900] [ONLY=NAME]  run the fuzz targets; fuzz-short is the run of CI
#   make bench [PARTS=table]    measure against UCX and libfabric; bench/run has more settings
#   make lint [FILES='A B']     check every file, or the ones named
#   make install [PREFIX=DIR]   install; DESTDIR is honoured
#   make deb                    pack that install for Debian, into build/
#   make check-install          use the install, the package and FetchContent as a stranger would
#   make check-python           install the Python package with pip, and test it with Dask
#   make check-abi              compare the ABI with each release's record; record-abi adds one
#   make clean
#
# All but make, install and clean first install the packages that they lack (scripts/packages.txt).
# WERROR=ON makes warnings errors, until WERROR=OFF. SANITIZE=address,undefined or SANITIZE=thread
# builds with sanitizers, into a directory of its own.

comma := ,
BUILD ?= build$(if $(SANITIZE),-$(subst $(comma),-,$(SANITIZE)))
PREFIX ?= /usr/local
STATIC ?= OFF
FUZZ_SECONDS ?= 900
JOBS ?= $(shell nproc)

MAKEFLAGS += --no-print-directory
configure = cmake -S . -B '$(BUILD)' --log-level=NOTICE $(if $(WERROR),-DWEFT_WERROR=$(WERROR)) \
	-DWEFT_SANITIZE=$(SANITIZE) -DWEFT_STATIC=$(STATIC) $(CMAKE_FLAGS)
# The spare job uses a core that a long link would leave idle.
compile = cmake --build '$(BUILD)' --parallel $$(($(JOBS) + 1))
# A regular expression may hold a $, which make must not expand.
ifdef ONLY
override ONLY := $(value ONLY)
export ONLY
endif
only = $(if $(ONLY),--tests-regex '$(ONLY)')

.PHONY: all run build-tests test test-rdma test-release test-aarch64 bench lint install deb clean
.PHONY: test-asan test-tsan test-device test-mpi test-verbs fuzz fuzz-short
.PHONY: check-install check-python check-abi record-abi
.NOTPARALLEL:

all:
	@scripts/packages require build
	@$(configure) -DWEFT_TESTS=OFF -DWEFT_PYTHON=OFF
	@$(compile)

run:
	@scripts/packages install build optional
	@echo 'Building Weft in $(BUILD)/ ...'
	@$(MAKE) all >/dev/null
	@scripts/demo '$(BUILD)' --duration 0.1

build-tests:
	@scripts/packages install build optional test
	@$(configure) -DWEFT_TESTS=ON
	@$(compile)

test-asan: override SANITIZE = address,undefined
test-asan: left_out = |no-asan
test-tsan: override SANITIZE = thread
test-tsan: left_out = |no-tsan
# Four slots for each core; see cmake/TestSchedule.cmake.
test test-asan test-tsan: build-tests
	@scripts/run-tests '$(BUILD)' --parallel $$((4 * $(JOBS))) --no-label-summary \
		--label-exclude 'rdma|stock$(left_out)' $(only)

test-rdma: build-tests
	@scripts/packages install rdma device
	@scripts/rdma-vm $(if $(KERNEL),--kernel '$(KERNEL)') --timeout 1800 \
		scripts/run-tests '$(BUILD)' --label-regex rdma $(only)

test-device: build-tests
	@scripts/packages install device
	@scripts/check-device '$(BUILD)' '$(DEVICE)' $(ADDRESS)

test-mpi:
	@scripts/packages install build optional test mpi
	@$(configure) -DWEFT_TESTS=ON
	@$(compile) --target weft_command weft_ofi weft-tls mpi_job
	@WEFT_BUILD_DIR='$(abspath $(BUILD))' tests/libfabric/mpi.sh

test-verbs: build-tests
	@scripts/packages install verbs
	@scripts/run-tests '$(BUILD)' --label-regex stock $(only)

test-release:
	@scripts/packages install build optional test
	@$(configure) -DWEFT_TESTS=ON
	@JOBS=$(JOBS) tests/release/run '$(BUILD)'

test-aarch64: BUILD = build-aarch64
test-aarch64: only = --tests-regex '$(or $(ONLY),^conformance)'
test-aarch64:
	@scripts/packages install build aarch64
	@scripts/sysroot '$(BUILD)/sysroot' arm64 libcmocka0 libcmocka-dev
	@$(configure) -DWEFT_TESTS=ON -DCMAKE_TOOLCHAIN_FILE=cmake/aarch64.cmake
	@$(compile)
	@scripts/run-tests '$(BUILD)' --parallel $(JOBS) --label-exclude 'rdma|stock' $(only)

fuzz fuzz-short: override SANITIZE = address,undefined,fuzzer-no-link
fuzz fuzz-short: BUILD = build-fuzz
fuzz fuzz-short:
	@scripts/packages install build test fuzz
	@CC=clang $(configure) -DWEFT_TESTS=ON
	@$(compile) --target fuzzers
	@scripts/fuzz '$(BUILD)' $(if $(filter fuzz,$@),seconds $(FUZZ_SECONDS),runs 2000) $(ONLY)

bench:
	@scripts/packages install build optional bench
	@$(configure) -DWEFT_PYTHON=ON
	@$(compile) --target all bench_programs
	@bench/run '$(BUILD)'

lint:
	@scripts/packages install build optional test lint
	@$(configure) -DWEFT_TESTS=ON
	@JOBS=$(JOBS) scripts/lint '$(BUILD)' $(FILES)

install: STATIC = ON
install: all
	@cmake --install '$(BUILD)' --prefix '$(PREFIX)'

deb:
	@scripts/packages install build optional deb
	@$(MAKE) all STATIC=ON
	@packaging/deb '$(BUILD)'

check-install: deb
	@scripts/packages install test install
	@scripts/check-install '$(BUILD)'

check-python:
	@scripts/packages install build optional python
	@scripts/check-python '$(BUILD)'

check-abi record-abi:
	@scripts/packages install build test
	@$(configure)
	@$(compile) --target weft
	@abi/check $(if $(filter record-abi,$@),--record) '$(BUILD)/lib/libweft.so'

clean:
	rm -rf '$(BUILD)'
