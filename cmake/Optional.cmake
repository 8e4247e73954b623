# Tells the user which optional parts a build leaves out.

# weft_left_out(PART PACKAGE)
# Records that PART is not built, for want of the Debian package PACKAGE.
function(weft_left_out part package)
  set_property(GLOBAL APPEND PROPERTY WEFT_LEFT_OUT "${part} (needs ${package})")
endfunction()

function(weft_report_left_out)
  get_property(parts GLOBAL PROPERTY WEFT_LEFT_OUT)
  foreach(part ${parts})
    message(NOTICE "Left out: ${part}")
  endforeach()
endfunction()
