weft_add_test(property property.c model.c relay.c LIBRARIES conformance_fixture
              TRANSPORTS ${WEFT_TEST_TRANSPORTS})
