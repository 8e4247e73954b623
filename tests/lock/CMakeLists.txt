# The API does not show who has the bias, so this test is built with the lock's own source.
set(source ${PROJECT_SOURCE_DIR}/src)
weft_add_test(lock lock.c ${source}/base/lock.c ${source}/base/barrier.c)
target_include_directories(lock PRIVATE ${source})
