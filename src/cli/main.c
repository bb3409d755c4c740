#include <headrace.h>

int main(int argc, char **argv)
{
    return hr_main(argc, argv, NULL);
}
