"""GlobalAccelerator objects to accelerators. `build.build_accelerator` is the way in."""
