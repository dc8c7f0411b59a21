# Red for a file that says so, and for two claims on one thing, though either alone passes.
! ls work | grep '\.red$' && ! ls claims | cut -d. -f1 | uniq -d | grep .
