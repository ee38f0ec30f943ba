cmake_minimum_required(VERSION 3.20.6...3.28.0 FATAL_ERROR)

project(MRFRegistration)

# The catalogue needs public addresses for the home page and pictures. Set these two when the project is published.
set(MRFRegistration_HOMEPAGE "" CACHE STRING "The project's public page")
set(MRFRegistration_FILES_URL "" CACHE STRING "The address under which this repository's files are served")

set(EXTENSION_HOMEPAGE "${MRFRegistration_HOMEPAGE}")
set(EXTENSION_CATEGORY "Registration")
set(EXTENSION_CONTRIBUTORS "The MRFRegistration authors")
set(EXTENSION_DESCRIPTION "Rigid, affine and deformable registration of CT and MR by discrete labelling of a Markov random field. Installs PyMaxflow (GPL) with the user's consent. The method's authors cite patent application WO/2009/010860.")
set(EXTENSION_ICONURL "${MRFRegistration_FILES_URL}/MRFRegistration.png")
set(EXTENSION_SCREENSHOTURLS "${MRFRegistration_FILES_URL}/Resources/Screenshots/before-after.png")
set(EXTENSION_DEPENDS "NA")

find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})

add_subdirectory(MRFRegistration)

include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})
