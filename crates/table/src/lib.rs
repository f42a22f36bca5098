//! Borrowed views of users' tables, their categories, and file readers.
