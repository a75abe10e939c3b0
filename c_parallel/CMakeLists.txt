cmake_minimum_required(VERSION 3.20)
project(cccl_c_parallel LANGUAGES CXX)

file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
add_library(cccl.c.parallel SHARED ${sources})
target_compile_features(cccl.c.parallel PRIVATE cxx_std_17)
target_compile_options(cccl.c.parallel PRIVATE -Wall -Wextra)
target_include_directories(cccl.c.parallel PUBLIC include PRIVATE ../_include)
target_link_libraries(cccl.c.parallel PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(cccl.c.parallel PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)

if(SKBUILD)
  # CUB, Thrust and libcudacxx come from the nvidia-cuda-cccl wheel, a build requirement.
  find_package(Python REQUIRED COMPONENTS Interpreter)
  execute_process(
    COMMAND ${Python_EXECUTABLE} -c
            "import importlib.metadata as m; print(m.distribution('nvidia-cuda-cccl').locate_file('nvidia/cu13'))"
    OUTPUT_VARIABLE cccl OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  install(TARGETS cccl.c.parallel LIBRARY DESTINATION cuda/parallel)
  install(DIRECTORY ../_include/ DESTINATION cuda/_include)
  install(DIRECTORY ${cccl}/include/cccl DESTINATION cuda/_include)
  install(FILES ${cccl}/cccl/LICENSE DESTINATION cuda/_include/cccl)
endif()
