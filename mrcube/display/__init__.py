"""What people see: progress, results, descriptions and the report."""
