# A thin front for CMake.
#
#   make                        build into build/; installs nothing
#   make run                    build, then show Weft at work
#   make test [ONLY=REGEX]      build and run the tests, or those whose names match
#   make lint [FILES='A B']     check every file, or the ones named
#   make install [PREFIX=DIR]   install; DESTDIR is honoured
#   make clean
#
# run, test and lint first install the packages that they lack (scripts/packages.txt).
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

.PHONY: all run test lint install clean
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
	@scripts/run-tests '$(BUILD)' --parallel $(JOBS) $(if $(ONLY),--tests-regex '$(ONLY)')

lint:
	@scripts/packages install build optional test lint
	@$(configure) -DWEFT_TESTS=ON
	@JOBS=$(JOBS) scripts/lint '$(BUILD)' $(FILES)

install: all
	@cmake --install '$(BUILD)' --prefix '$(PREFIX)'

clean:
	rm -rf '$(BUILD)'
