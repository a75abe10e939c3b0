cmake_minimum_required(VERSION 3.20)
project(cccl_c_parallel VERSION 0.1.0 LANGUAGES CXX)

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release)
endif()

find_package(Threads REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
add_library(cccl.c.parallel SHARED ${sources})
target_compile_features(cccl.c.parallel PRIVATE cxx_std_17)
target_compile_options(cccl.c.parallel PRIVATE -Wall -Wextra)
target_include_directories(cccl.c.parallel PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                                  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/../_include>)
target_link_libraries(cccl.c.parallel PRIVATE Threads::Threads rt ${CMAKE_DL_LIBS})
set_target_properties(cccl.c.parallel PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
# A C++ library that is linked statically must not mix with another one in the process.
file(CONFIGURE OUTPUT exports.map CONTENT "{ global: cccl_*; local: *; };")
target_link_options(cccl.c.parallel PRIVATE -Wl,--version-script=${PROJECT_BINARY_DIR}/exports.map)

if(SKBUILD)
  # cuda.compute has a library of this name, and the loader would give it ours if ours had been loaded first.
  set_target_properties(cccl.c.parallel PROPERTIES NO_SONAME ON)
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
else()
  include(GNUInstallDirs)
  include(CMakePackageConfigHelpers)
  # Only NVRTC reads CUB, at run time. So the library builds without it, and the package looks for it when found.
  set(CCCL_INCLUDE_DIR "" CACHE PATH "The folder that holds cub/, if not the CUDA 13 toolkit's include/cccl")
  set(package ${CMAKE_INSTALL_LIBDIR}/cmake/${PROJECT_NAME})
  set_target_properties(cccl.c.parallel PROPERTIES EXPORT_NAME c_parallel)
  install(TARGETS cccl.c.parallel EXPORT targets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  install(DIRECTORY include/ ../_include/ DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  install(EXPORT targets NAMESPACE cccl:: DESTINATION ${package})
  configure_package_config_file(config.cmake.in ${PROJECT_NAME}-config.cmake
                                INSTALL_DESTINATION ${package} PATH_VARS CMAKE_INSTALL_INCLUDEDIR)
  write_basic_package_version_file(${PROJECT_NAME}-config-version.cmake COMPATIBILITY SameMinorVersion)
  install(FILES ${PROJECT_BINARY_DIR}/${PROJECT_NAME}-config.cmake
                ${PROJECT_BINARY_DIR}/${PROJECT_NAME}-config-version.cmake DESTINATION ${package})
endif()
