weft_add_test(property property.c model.c LIBRARIES conformance_fixture
              TRANSPORTS ${WEFT_TEST_TRANSPORTS})
