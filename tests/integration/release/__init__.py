"""What a release ships: packages, deployment files, examples, scripts and compatibility."""
