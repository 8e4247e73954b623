/* SPDX-License-Identifier: BSD-3-Clause */
/* Finding and loading modules. */
#include "base/module.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/text.h"

static char directory[PATH_MAX] = ".";

/* Runs at load time, since libweft's path may be relative and the program may later chdir(). */
__attribute__((constructor)) static void find_library_directory(void)
{
    Dl_info self;
    if (dladdr(directory, &self) && realpath(self.dli_fname, directory))
        *strrchr(directory, '/') = '\0';
}

const void *module_load(const char *name)
{
    char path[PATH_MAX];
    text_format(path, sizeof path, "%s/weft/weft-%s.so", directory, name);
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    if (!library) {
        error_record("its module does not load: %s; install it, and the libraries that it needs",
                     dlerror());
        return NULL;
    }
    const struct module *module = dlsym(library, "weft_module");
    dlclose(library);
    if (module && strcmp(module->version, WEFT_VERSION) == 0)
        return module->table;
    error_record("%s is not a module of Weft " WEFT_VERSION "; install the two together", path);
    return NULL;
}
