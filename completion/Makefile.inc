EXTRA_DIST += completion/opsight.bash

# bash-completion looks for a file with the command's name.
completiondir = $(datadir)/bash-completion/completions
COMPLETED = $(bin_PROGRAMS) $(if $(filter optop,$(bin_PROGRAMS)),oprof_start)

install-data-local:
	$(MKDIR_P) "$(DESTDIR)$(completiondir)"
	for name in $(COMPLETED); do \
		$(INSTALL_DATA) $(srcdir)/completion/opsight.bash "$(DESTDIR)$(completiondir)/$$name" || exit; \
	done

uninstall-local: uninstall-agent-links uninstall-platforms
	for name in $(COMPLETED); do rm -f "$(DESTDIR)$(completiondir)/$$name"; done
