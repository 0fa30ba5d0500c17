# Apache Arrow, from pyarrow's wheel. Only the modules in src/arrow link it, and they are loaded on
# first use. Its libraries are copied beside them under names of our own, so that a process may also
# have any version of pyarrow, and so that the command needs no Python.
set(TREERING_ARROW AUTO CACHE STRING "Build with Apache Arrow: ON, OFF, or AUTO for where pyarrow is")
set(arrow_folder ${PROJECT_BINARY_DIR}/treering-arrow)
add_custom_target(treering-arrow)
add_dependencies(treering_io treering-arrow)

# Where that folder may be, as seen from a program or a library of ours.
set(places . ../lib ../../lib)
if(SKBUILD)
  find_package(Python REQUIRED COMPONENTS Interpreter)
  set(python python${Python_VERSION_MAJOR}.${Python_VERSION_MINOR})
  set(places . ../treering ../lib/${python}/site-packages/treering
    ../lib64/${python}/site-packages/treering ../lib/${python}/dist-packages/treering)
endif()
list(JOIN places : places)
set_property(SOURCE src/io/arrow_module.cc PROPERTY COMPILE_DEFINITIONS TREERING_ARROW_PLACES="${places}")
if(NOT TREERING_ARROW)
  return()
endif()

find_package(Python 3.10 QUIET COMPONENTS Interpreter)
if(Python_Interpreter_FOUND)
  execute_process(COMMAND ${Python_EXECUTABLE} -c
    "import importlib.util as u; print(u.find_spec('pyarrow').submodule_search_locations[0])"
    OUTPUT_VARIABLE pyarrow OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  cmake_path(GET Python_EXECUTABLE PARENT_PATH python_programs)
  file(GLOB arrow_core ${pyarrow}/libarrow.so.*)
endif()
find_program(PATCHELF_PROGRAM patchelf HINTS ${python_programs} NO_CACHE)
if(NOT arrow_core OR NOT PATCHELF_PROGRAM)
  if(NOT TREERING_ARROW STREQUAL AUTO)
    message(FATAL_ERROR "Arrow's libraries or patchelf are missing. Run:\n  pip install pyarrow patchelf")
  endif()
  message(STATUS "There is no pyarrow or no patchelf, so Parquet and object stores are left out")
  return()
endif()
set(TREERING_HAS_ARROW ON)
cmake_path(GET arrow_core EXTENSION arrow_suffix)

set(arrow_install_folder lib/treering-arrow)
set(arrow_component Unspecified)
if(SKBUILD)
  set(arrow_install_folder treering/treering-arrow)
  set(arrow_component python)
endif()

# Makes the target Arrow::<name>. Before Arrow split its stores off, libarrow held them all.
function(copy_arrow_library name)
  set(source ${pyarrow}/lib${name}${arrow_suffix})
  set(copy ${arrow_folder}/libtreering-${name}${arrow_suffix})
  if(NOT EXISTS ${source})
    add_library(Arrow::${name} INTERFACE IMPORTED)
    return()
  endif()
  add_library(Arrow::${name} SHARED IMPORTED)
  set_property(TARGET Arrow::${name} PROPERTY IMPORTED_LOCATION ${copy})
  add_custom_command(OUTPUT ${copy} DEPENDS ${source} VERBATIM
    COMMAND ${CMAKE_COMMAND} -E make_directory ${arrow_folder}
    COMMAND ${PATCHELF_PROGRAM} --set-soname libtreering-${name}${arrow_suffix} --output ${copy}.part ${source}
    COMMAND ${PATCHELF_PROGRAM} --replace-needed libarrow${arrow_suffix} libtreering-arrow${arrow_suffix} ${copy}.part
    COMMAND ${CMAKE_COMMAND} -E rename ${copy}.part ${copy})
  add_custom_target(treering-copy-${name} DEPENDS ${copy})
  add_dependencies(Arrow::${name} treering-copy-${name})
  install(FILES ${copy} DESTINATION ${arrow_install_folder} COMPONENT ${arrow_component})
endfunction()

# Builds src/arrow/<name> into the module that `load_arrow_module` knows by that name. The other
# arguments are the libraries of Arrow that it needs, besides libarrow.
function(treering_arrow_module name)
  set(target treering-arrow-${name})
  file(GLOB sources CONFIGURE_DEPENDS src/arrow/${name}/*.cc)
  add_library(${target} MODULE ${sources})
  target_include_directories(${target} PRIVATE src)
  target_include_directories(${target} SYSTEM PRIVATE ${pyarrow}/include)
  foreach(library ${ARGN} arrow)
    if(NOT TARGET Arrow::${library})
      copy_arrow_library(${library})
    endif()
    target_link_libraries(${target} PRIVATE Arrow::${library})
  endforeach()
  keep_to_itself(${target} arrow.map)
  target_link_options(${target} PRIVATE LINKER:--no-undefined)
  set_target_properties(${target} PROPERTIES PREFIX "" OUTPUT_NAME ${name}
    LIBRARY_OUTPUT_DIRECTORY ${arrow_folder} BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH $ORIGIN)
  install(TARGETS ${target} LIBRARY DESTINATION ${arrow_install_folder} COMPONENT ${arrow_component})
  add_dependencies(treering-arrow ${target})
endfunction()

treering_arrow_module(tables parquet)
treering_arrow_module(s3 arrow_s3)
treering_arrow_module(gcs arrow_gcs)
treering_arrow_module(azure arrow_azure)

# ISA-L has no static library, so it is loaded on first use too. Without this copy, the system's is.
if(isal_LINK_LIBRARIES MATCHES "[.]so$")
  set(isal_copy ${arrow_folder}/libtreering-isal.so)
  file(MAKE_DIRECTORY ${arrow_folder})
  execute_process(COMMAND_ERROR_IS_FATAL ANY COMMAND
    ${PATCHELF_PROGRAM} --set-soname libtreering-isal.so --output ${isal_copy}.part ${isal_LINK_LIBRARIES})
  file(RENAME ${isal_copy}.part ${isal_copy})
  install(FILES ${isal_copy} DESTINATION ${arrow_install_folder} COMPONENT ${arrow_component})
endif()

file(GLOB arrow_notices ${pyarrow}-*.dist-info/licenses/* ${pyarrow}-*.dist-info/[LN]*.txt)
install(FILES ${arrow_notices} DESTINATION ${arrow_install_folder} COMPONENT ${arrow_component})
