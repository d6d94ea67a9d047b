// A C++ program that does little but allocate: it compiles and runs regular expressions, and counts
// what they find in a map of strings. It prints its wall time and its CPU time.

#include <chrono>
#include <cstdio>
#include <ctime>
#include <map>
#include <regex>
#include <string>
#include <vector>

int main()
{
	std::vector<std::string> lines;
	std::map<std::string, std::vector<std::string>> found;

	for (int i = 0; i < 100; i++)
		lines.push_back("customer_number_" + std::to_string(i * 7919 % 5003) + "@shop" +
				std::to_string(i % 13) + ".example ordered " + std::to_string(i));

	auto start = std::chrono::steady_clock::now();
	std::clock_t used = std::clock();

	for (int round = 0; round < 1500; round++) {
		std::regex pattern("([a-z_]+[0-9]*)@(shop" + std::to_string(round % 13) +
				   "|shop[0-9]+)\\.example (ordered|returned) ([0-9]+)");
		std::smatch match;

		for (const std::string &line : lines) {
			if (std::regex_search(line, match, pattern))
				found[match[1]].push_back(match.str(0));
		}
		if (round % 50 == 0)
			found.clear();
	}

	std::chrono::duration<double> took = std::chrono::steady_clock::now() - start;

	std::printf("took %f %f\n", took.count(), double(std::clock() - used) / CLOCKS_PER_SEC);
}
