# What all our code is compiled with.
add_library(shardwell_flags INTERFACE)
target_include_directories(shardwell_flags INTERFACE
  ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR})
target_compile_options(shardwell_flags INTERFACE
  # A fused multiply-add rounds once where a CPU without one rounds twice.
  -ffp-contract=off
  -fno-math-errno -fno-trapping-math -fno-semantic-interposition
  -Wall -Wextra -Wpedantic -Wconversion -Wshadow -Wnon-virtual-dtor
  # GCC 12 sees an overlap in "text" + std::string.
  $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict>
  $<$<BOOL:${SHARDWELL_WERROR}>:-Werror>)

include(${CMAKE_CURRENT_LIST_DIR}/check_includes.cmake)

# shardwell_module(<name> [WITHOUT <file>...] [USES <module>...] [LIBRARIES <target>...])
#
# Makes the .cpp files in and below the current folder the object library shardwell_<name>. They may
# include the public headers, their own, and those of the modules it USES, directly or through them.
function(shardwell_module name)
  cmake_parse_arguments(PARSE_ARGV 1 module "" "" "WITHOUT;USES;LIBRARIES")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
  list(REMOVE_ITEM sources ${module_WITHOUT} "")
  add_library(shardwell_${name} OBJECT ${sources})
  target_link_libraries(shardwell_${name} PUBLIC shardwell_flags fmt::fmt PRIVATE ${module_LIBRARIES})

  set_target_properties(shardwell_${name} PROPERTIES
    CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)

  set(reach ${name})
  foreach(used IN LISTS module_USES)
    target_link_libraries(shardwell_${name} PUBLIC shardwell_${used})
    get_target_property(further shardwell_${used} SHARDWELL_REACH)
    list(APPEND reach ${further})
  endforeach()
  list(REMOVE_DUPLICATES reach)
  set_target_properties(shardwell_${name} PROPERTIES SHARDWELL_REACH "${reach}")
  shardwell_check_includes(${CMAKE_CURRENT_SOURCE_DIR} "${reach}")
endfunction()

# shardwell_link_modules(<target> <module>...): links the objects of these modules and of all they use.
function(shardwell_link_modules target)
  foreach(name IN LISTS ARGN)
    get_target_property(reach shardwell_${name} SHARDWELL_REACH)
    list(TRANSFORM reach PREPEND shardwell_)
    target_link_libraries(${target} PRIVATE ${reach})
  endforeach()
endfunction()
