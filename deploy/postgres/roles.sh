#!/bin/sh
# PostgreSQL's image runs this once, on an empty volume. Neither role is a superuser, and Grafana's only reads.
psql --set ON_ERROR_STOP=1 --username postgres <<'SQL'
\getenv password HISTORY_PASSWORD
\getenv reader_password HISTORY_READER_PASSWORD
CREATE ROLE callscope LOGIN PASSWORD :'password';
CREATE ROLE grafana LOGIN PASSWORD :'reader_password' IN ROLE pg_read_all_data;
CREATE DATABASE callscope OWNER callscope;
SQL
