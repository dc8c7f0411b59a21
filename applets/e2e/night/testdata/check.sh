# It fails the first time that it sees a flaky file, and never again for that.
flaked=
for file in work/*.flaky; do
	[ -e "$file" ] && mkdir "$HOME/marks/${file#work/}" 2>/dev/null && flaked=$file
done
[ -z "$flaked" ] || { echo "$flaked"; exit 1; }

# Red for a file that needs a build product which is not there.
for file in work/*.needs; do
	[ ! -e "$file" ] || [ -e "build/${file#work/}" ] || { echo "$file"; exit 1; }
done

# Red for a file that says so, and for two claims on one thing, though either alone passes.
! ls work | grep '\.red$' && ! ls claims | cut -d. -f1 | uniq -d | grep .
