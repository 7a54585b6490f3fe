/* Linked into a static glibc binary. Left alone, that would load the modules that the machine's
 * nsswitch.conf names, and with them a second glibc of another version, which can crash it. */
#include <nss.h>

__attribute__((constructor)) static void use_only_builtin_modules(void) {
  __nss_configure_lookup("hosts", "files dns");
  __nss_configure_lookup("passwd", "files");
}
