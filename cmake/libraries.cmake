# The libraries that are installed, with their CMake package and pkg-config files. They are shared,
# so that a program needs none of our dependencies but dmlc-core's headers.
include(CMakePackageConfigHelpers)

function(treering_library name folder description)
  set(target treering_${name}_library)
  string(REPLACE treering-treering treering file treering-${name})
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cc)
  add_library(${target} SHARED ${sources})
  add_library(treering::${name} ALIAS ${target})
  target_include_directories(${target} PUBLIC
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  target_include_directories(${target} SYSTEM PUBLIC ${dmlc_INCLUDE_DIR})
  target_link_libraries(${target} PRIVATE treering_cluster ${ARGN})
  keep_to_itself(${target} library.map)
  if(TREERING_SANITIZE)
    target_link_options(${target} INTERFACE -fsanitize=${TREERING_SANITIZE})
    set(sanitize " -fsanitize=${TREERING_SANITIZE}")
  endif()
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME ${file} EXPORT_NAME ${name} SOVERSION 0 INSTALL_RPATH $ORIGIN)
  install(TARGETS ${target} EXPORT treering)

  set(libraries -l${file})
  if(name STREQUAL treering)
    string(APPEND libraries " -ltreering-collective")
  endif()
  file(RELATIVE_PATH to_includes ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
  configure_file(cmake/library.pc.in ${file}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${file}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()

treering_library(collective src/library/collective "Collectives that outlast the loss of workers (C++20)")
target_compile_features(treering_collective_library INTERFACE cxx_std_20)
treering_library(rabit src/rabit "Rabit's C++ and C API on treering's engine" treering::collective)

treering_library(treering src/library "Gradient-boosted trees: training and prediction (C++20)"
  treering_train treering_cudart)
target_link_libraries(treering_treering_library PUBLIC treering::collective)

set(package  ${CMAKE_INSTALL_LIBDIR}/cmake/treering)
install(DIRECTORY include/ TYPE INCLUDE FILES_MATCHING PATTERN *.h)
install(EXPORT treering NAMESPACE treering:: FILE treering-config.cmake DESTINATION ${package})
write_basic_package_version_file(treering-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/treering-config-version.cmake DESTINATION ${package})
