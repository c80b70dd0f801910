# Each target first installs the Debian packages that it needs and that are missing. CUDA is built if nvcc is found.
BUILD ?= build
CMAKE_FLAGS ?=

.PHONY: all test demo gpu-bundle clean

# $(call build,PACKAGE GROUPS,CMAKE OPTIONS,TARGET)
define build
	@scripts/install-packages $(1)
	cmake -S . -B $(BUILD) -G Ninja --log-level=WARNING $(2) $(CMAKE_FLAGS)
	cmake --build $(BUILD) --target $(3)
endef

all:
	$(call build,build,,stapes)

test:
	$(call build,build test,-DSTAPES_TESTS=ON,all)
	ctest --test-dir $(BUILD) --output-on-failure --parallel $$(nproc)

demo: all
	@scripts/install-packages demo
	@scripts/demo $(BUILD)

gpu-bundle:
	$(call build,build test,-DSTAPES_TESTS=ON,stapes gpu_backend_tests device_tests)
	scripts/gpu-bundle $(BUILD)

clean:
	rm -rf $(BUILD)
