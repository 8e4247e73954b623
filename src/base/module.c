/* SPDX-License-Identifier: BSD-3-Clause */
/* Finding and loading modules. */
#include "base/module.h"

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "base/text.h"

static char directory[PATH_MAX] = ".";

/* At load time: libweft's path may be relative to a directory that the program then leaves. */
__attribute__((constructor)) static void find_directory(void)
{
    Dl_info self;
    if (dladdr(directory, &self) && realpath(self.dli_fname, directory))
        *strrchr(directory, '/') = '\0';
}

static size_t append_variables(char **to, const struct module_variable *variables, bool forced)
{
    size_t count = 0;
    for (; variables->assignment; variables++)
        if (variables->forced == forced)
            to[count++] = (char *)variables->assignment;
    return count;
}

/*
 * setenv() could free the list under another thread's getenv(). This lends the process a longer
 * list instead, in which the first of two assignments counts. That list is never freed, for the
 * same reason, and a load that is tried again uses it again.
 */
static char **extended_environment(const struct module_variable *variables)
{
    static struct loan {
        struct loan *earlier;
        size_t capacity;
        char *list[];
    } * loan;
    size_t own = 0;
    size_t added = 0;
    while (environ && environ[own])
        own++;
    while (variables[added].assignment)
        added++;
    if (!loan || loan->capacity < own + added) {
        struct loan *larger = calloc(1, sizeof *larger + (own + added + 1) * sizeof(char *));
        if (!larger)
            return NULL;
        larger->earlier = loan;
        larger->capacity = own + added;
        loan = larger;
    }
    size_t count = append_variables(loan->list, variables, true);
    for (size_t i = 0; i < own; i++)
        loan->list[count++] = environ[i];
    count += append_variables(loan->list + count, variables, false);
    loan->list[count] = NULL;
    return loan->list;
}

static void *open_library(const char *path, const struct module_variable *variables)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    const int flags = RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE;
    void *library = dlopen(path, variables ? flags | RTLD_NOLOAD : flags);
    if (library || !variables)
        return library;
    pthread_mutex_lock(&mutex);
    char **own = environ;
    char **extended = extended_environment(variables);
    if (extended) {
        environ = extended;
        library = dlopen(path, flags);
        environ = own;
    }
    pthread_mutex_unlock(&mutex);
    return library;
}

const void *module_load(const char *name)
{
    return module_load_with(name, NULL);
}

const void *module_load_with(const char *name, const struct module_variable *variables)
{
    char path[PATH_MAX];
    text_format(path, sizeof path, "%s/weft/weft-%s.so", directory, name);
    void *library = open_library(path, variables);
    if (!library) {
        const char *why = dlerror();
        error_record("its module does not load: %s; install it, and the libraries that it needs",
                     why ? why : weft_strerror(WEFT_E_NO_MEMORY));
        return NULL;
    }
    const struct module *module = dlsym(library, "weft_module");
    dlclose(library);
    if (module && strcmp(module->version, WEFT_VERSION) == 0)
        return module->table;
    error_record("%s is not a module of Weft " WEFT_VERSION "; install the two together", path);
    return NULL;
}
