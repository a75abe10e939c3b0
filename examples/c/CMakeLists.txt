cmake_minimum_required(VERSION 3.20)
project(reduce LANGUAGES C)

find_package(cccl_c_parallel 0.1 REQUIRED)

add_executable(reduce reduce.c)
target_compile_features(reduce PRIVATE c_std_11)
target_link_libraries(reduce PRIVATE cccl::c_parallel)
target_compile_definitions(reduce PRIVATE KERNEL_HEADERS="${CCCL_KERNEL_INCLUDE_DIR}" CUB_HEADERS="${CCCL_INCLUDE_DIR}")
