"""Results for people to read: an overview picture and an HTML report."""
