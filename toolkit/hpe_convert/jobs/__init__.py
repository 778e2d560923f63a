"""One module or package per job, each with one public function."""
