# Says which tests CTest may run side by side, and which CI leaves out under each sanitizer.
# docs/testing.md gives the plan. Each entry is a regular expression for the start of a test's name.
# A test that matches no entry takes one slot, and runs under both sanitizers.

# `make test` gives CTest four slots for each core, since most tests wait for timeouts. These take
# three and start first, since they keep a core busy or slow down badly without one.
set(WEFT_BUSY_TESTS
  bench budget cli.bench dat_programs kv log model ofi_messages packaging.abi property python
  rpma_workloads wire-wireshark "conformance-(links|round_trips|scale)"
  "reliability-(containers|exhaustion|growth|host|kills|limits)")

# These wait for many seconds. They start next, and fill the slots that the busy tests leave.
set(WEFT_LONG_TESTS
  pscom_refusals "conformance-(closing|failure|sleeping|slow_peers)"
  "reliability-(dialling|networks|process|strangers)")

# These spin at a real-time priority, so two at once could stall each other, or both cores.
set(WEFT_REAL_TIME_TESTS cci_connect lock reliability-host rpma_threads)

set(WEFT_TESTS_WITHOUT_ASAN
  # They check tools, models, documents or symbols, and not the library's use of memory.
  bench budget conformance-symbols "(dat|rma2|rpma|verbs)_abi" "docs.(architecture|messages)" model
  packaging wire-wireshark
  # They test code above the pipes, for which shm and tcp are enough.
  "conformance-(bad_input|cancel|durable|fitting|handlers|listeners|may_fail).(tls|ucx)"
  "conformance-(memfd|pools|queues|retain|scale|sharing).ucx"
  cli_peers.ucx reliability-storage.tls "[a-z_]+[.]key$"
  # One transport is enough for a long third-party suite.
  dat_programs.tcp)

set(WEFT_TESTS_WITHOUT_TSAN
  ${WEFT_TESTS_WITHOUT_ASAN}
  # They start no threads that use the library. Other topics test the background thread's races.
  chat cli dat_programs docs log wire "keys-(command|files|offload|secrecy)"
  "conformance-(back_pressure|bad_input|links|round_trips|scale|settings|trim)"
  "reliability-(containers|exhaustion|growth|kills|limits|networks|registration|storage|strangers)")

# weft_mark_test(NAME LIST PROPERTY VALUE): appends to the property if an entry of LIST matches.
function(weft_mark_test name list property value)
  foreach(entry ${${list}})
    if(name MATCHES "^${entry}")
      set_property(TEST ${name} APPEND PROPERTY ${property} ${value})
      return()
    endif()
  endforeach()
endfunction()

# Other tests cost the seconds that they last took, which must stay below these costs.
function(weft_schedule_test name)
  weft_mark_test(${name} WEFT_BUSY_TESTS PROCESSORS 3)
  weft_mark_test(${name} WEFT_BUSY_TESTS COST 200)
  weft_mark_test(${name} WEFT_LONG_TESTS COST 100)
  weft_mark_test(${name} WEFT_REAL_TIME_TESTS RESOURCE_LOCK real_time)
  weft_mark_test(${name} WEFT_TESTS_WITHOUT_ASAN LABELS no-asan)
  weft_mark_test(${name} WEFT_TESTS_WITHOUT_TSAN LABELS no-tsan)
endfunction()
