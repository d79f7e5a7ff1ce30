"""Building a bundle. `pipeline.build_bundle` runs the stages, and `labeling.add_names` labels its neurons."""
