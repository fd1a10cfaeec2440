"""The public functions, a file for each family of macros in sql/."""
